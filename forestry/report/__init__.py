"""Result frames as text and HTML."""
