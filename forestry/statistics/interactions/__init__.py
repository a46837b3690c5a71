"""Which variables interact.

`shapes` makes columns and `additive` a null model of them. `candidate_pairs` finds pairs, `pair_test` tests them,
and `h_statistics` gives their sizes.
"""
