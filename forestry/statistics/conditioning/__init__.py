"""Taking all other variables out of the response and of the tested ones, so that a score test shows what these add.

`dictionary` offers the terms, and `double_selection` chooses among them by the least squares in `forward`.
`near_copies` finds the variables that may mask one another.
"""
