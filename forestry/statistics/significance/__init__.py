"""Tests of each variable: a module per test, and their table in `methods`."""
