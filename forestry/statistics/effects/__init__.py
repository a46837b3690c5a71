"""Effect sizes: of each variable by the regression, and of a treatment by doubly robust scores."""
