"""Choosing variables: a module per method, and their table in `methods`."""
