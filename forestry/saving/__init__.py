"""Models as files: `schema` says what is kept, `archive` how, and `format_1` reads the files of 0.1.0."""
