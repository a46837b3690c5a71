"""`python -m benchmarks.calibration [STUDY [ARGUMENT ...]]`."""

from benchmarks.shared.command import run_study

run_study("calibration")
