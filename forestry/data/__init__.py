"""From a formula and a frame to arrays, and an encoding that can be replayed."""
