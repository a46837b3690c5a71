"""Models as files: `schema` says what is kept, `archive` how, and `format_1` and so on read older files."""
