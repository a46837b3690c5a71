import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import forestry

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def heart():
    return forestry.datasets.load("heart")


@pytest.fixture(scope="session")
def heart_forest(heart):
    return forestry.fit("disease ~ .", heart)
