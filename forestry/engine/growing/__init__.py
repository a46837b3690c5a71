"""The one tree grower, top down.

`grower` walks the tree and `split_search` finds each split: `node` scores the response, `variable_choice` ranks
variables by the tests in `independence`, and `cuts` splits the winner's `tally` where `gains` is largest.
"""
