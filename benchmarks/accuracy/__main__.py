"""`python -m benchmarks.accuracy [STUDY [ARGUMENT ...]]`."""

from benchmarks.shared.command import run_study

run_study("accuracy")
