"""Tests of each variable by name, and adjustments for their number."""

from forestry.statistics.significance.adjustment import ADJUSTMENTS
from forestry.statistics.significance.auto import auto_test

TESTS = {"auto": auto_test}

__all__ = ["ADJUSTMENTS", "TESTS"]
