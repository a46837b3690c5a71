"""What users call: functions that check their input, and models that answer in polars frames."""
