"""A study: its predictors, its response and its design, read from a formula and a frame."""
