"""The one tree grower, top down.

`grower` walks the tree and `search` finds each split: `node` scores the response, `candidates` ranks variables by the
tests in `association`, and `cuts` splits the winner's `tally` where `gains` is largest.
"""
