"""The terms of a linear predictor, in a form that can be printed, saved and written as SQL."""
