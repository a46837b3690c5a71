"""`python -m benchmarks.speed [STUDY [ARGUMENT ...]]`."""

from benchmarks.shared.command import run_study

run_study("speed")
