"""How well predictions do: estimates with their rows' influences and intervals, and the losses of single trees."""
