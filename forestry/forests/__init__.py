"""Forests as arrays: how one is grown from a study, and what it predicts."""
