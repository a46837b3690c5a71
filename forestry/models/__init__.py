"""Fitted models as frozen records, with the functions that fit them. They predict, and analyse nothing."""
