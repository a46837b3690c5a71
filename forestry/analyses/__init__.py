"""What is worked out from fitted models, as polars frames. The summary stands above them all."""
