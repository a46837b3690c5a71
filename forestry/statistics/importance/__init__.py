"""Importance: a module per measure, and their table in `measures`."""
