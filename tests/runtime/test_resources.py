from types import SimpleNamespace

import joblib
import proclimits
import pytest
from threadpoolctl import threadpool_limits

import forestry
from forestry import ForestryError
from forestry.runtime.resources import _thread_pools, one_blas_thread, usable_memory


def test_threads_follow_the_containers_cores(heart, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    assert forestry.fit("disease ~ .", heart, trees=5)._model.ensemble.recipe.threads == 3


def test_a_forest_must_fit_the_containers_memory(heart, monkeypatch, request):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=10**8))
    usable_memory.cache_clear()
    request.addfinalizer(usable_memory.cache_clear)
    with pytest.raises(ForestryError, match=r"may use 0\.1 GB"):
        forestry.fit("disease ~ .", heart, trees=200_000, min_leaf=1)


def test_calls_that_overlap_hold_blas_to_one_thread_until_the_last_ends():
    def blas_threads():
        return {pool["num_threads"] for pool in _thread_pools().select(user_api="blas").info()}

    with threadpool_limits(2, "blas"):
        first = one_blas_thread()
        first.__enter__()
        with one_blas_thread():
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == {2}
