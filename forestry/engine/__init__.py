"""Sampling, the one tree grower, and routing rows. Knows arrays only."""
