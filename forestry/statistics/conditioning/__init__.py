"""Taking all other variables out of the response and of the tested ones, so that a score test shows what these add.

`dictionary` offers the terms, `double_selection` chooses among them, and `near_copies` finds who masks whom.
"""
