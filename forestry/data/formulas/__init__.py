"""Formulas: their syntax, their algebra, and the functions that they may call."""
