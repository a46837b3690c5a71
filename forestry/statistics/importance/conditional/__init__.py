"""Conditional permutation importance."""
