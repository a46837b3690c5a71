"""Held-out accuracy on real data, beside other packages."""
