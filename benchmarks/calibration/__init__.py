"""Simulations with a known truth: the level and power of tests, and the coverage of intervals."""
