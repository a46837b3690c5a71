"""Importance: a module per measure or family of measures, and their table in `measures`."""
