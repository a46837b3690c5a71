"""Cross-validated loss with defaults, as a share of ranger's: `python benchmarks/accuracy.py DATA_FOLDER`."""

import sys

import numpy as np
from real_data import cross_validate, real_sets
from tables import print_header

import forestry

# ranger 0.18 with its defaults on the same folds: a probability forest, with levels ordered where none is missing.
RANGER = {
    "heart": 0.2542,
    "breast_cancer": 0.06644,
    "leukemia_bcrabl": 0.3701,
    "ames": 6.886e8,
    "airquality": 289.0,
    "golub_leukemia": 0.1572,
    "alon_colon": 0.3288,
    "khan_srbct": 0.2142,
    "gastric_metabolomics": 0.5855,
    "arabidopsis": 0.3767,
    "caravan": 0.1116,
    "california_housing": 2.319e9,
    "adult": 0.1872,
}

if __name__ == "__main__":
    print_header(["Set", "Loss", "Share of ranger's"])
    ratios = []
    for name, frame in real_sets(sys.argv[1]):
        loss, _ = cross_validate(lambda training: forestry.fit("y ~ .", training), frame)
        ratios.append(loss / RANGER[name])
        print(f"| {name} | {loss:.4g} | {ratios[-1]:.3f} |", flush=True)
    print(f"| geometric mean | | {np.exp(np.log(ratios).mean()):.3f} |")
