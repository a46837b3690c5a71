"""`fit`, and the forest that it returns."""
