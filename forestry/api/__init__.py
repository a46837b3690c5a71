"""What users call. Each call checks its options, and hands the work to `models`, `analyses` or `saving`."""
