"""Tables of sequencing counts: finding one among the columns of a frame, and normalising it for depth."""
