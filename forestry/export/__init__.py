"""Rule models as SQL."""
