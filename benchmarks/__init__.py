"""Studies of forestry's calibration, accuracy and speed. `python -m benchmarks.GROUP` lists a group's studies."""
