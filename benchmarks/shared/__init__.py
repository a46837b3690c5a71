"""Data, timing and printing that studies of several groups use."""
