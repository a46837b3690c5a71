"""The score test: do some columns go with what a null model leaves of the response?

`null_model` fits that model, `score_test` tests columns against it, and `saddlepoints` gives the tails.
"""
