"""Models as files: one zip of JSON, arrays and Arrow tables, from which no code is run."""
