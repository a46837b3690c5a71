"""The predictors as small integers: numbers in `bins`, labels in `categories`."""
