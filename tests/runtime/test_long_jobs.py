"""Interrupts, threads, forks, read-only installs, memory and clusters."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from dask.distributed import Client, LocalCluster
from helpers import noise

import forestry
from forestry import ForestryError


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("job", ["fit", "refits"])
def test_ctrl_c_stops_the_work_and_leaves_the_interpreter_usable(rng, heart, heart_forest, job):
    frame, before = noise(rng, 5000), set(threading.enumerate())
    forest = forestry.fit("y ~ .", frame, trees=1000, threads=2)
    forest.importance()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        forestry.fit("y ~ .", frame, trees=100_000, threads=2) if job == "fit" else forest.significance(
            "altmann", refits=5000
        )
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()
    assert forestry.fit("disease ~ .", heart).importance().equals(heart_forest.importance())


def test_calls_from_several_threads(heart, heart_forest):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: str(forestry.fit("disease ~ .", heart).summary()), range(4))) == {
            str(heart_forest.summary())
        }


def test_the_import_needs_no_writable_cache():
    code = "import numba.core.caching as c; c.CacheImpl._locator_classes = []; import forestry; print(1)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1\n"


def importance_in_child(heart):
    return forestry.fit("disease ~ .", heart).importance()


def test_calls_in_another_process(heart, heart_forest):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(importance_in_child, [heart]).equals(heart_forest.importance())


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_and_does_not_hang(heart, heart_forest):
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(ForestryError, match="spawn"):
        pool.apply_async(forestry.fit, ["disease ~ .", heart.to_dict(as_series=False)]).get(30)


def test_a_forest_that_cannot_fit_in_memory_is_refused_with_the_estimate(rng):
    with pytest.raises(ForestryError, match=r"about [\d,.]+ GB"):
        forestry.fit("y ~ .", noise(rng, 500_000), trees=1_000_000, min_leaf=1)


def test_a_cluster_gives_the_same_bits_even_if_a_worker_dies(heart):
    def run(client):
        tests = forestry.fit("disease ~ .", heart, trees=200).significance("altmann", refits=300, client=client)
        return tests, forestry.select("disease ~ .", heart, method="backward", trees=30).validate(client=client)

    expected = run(None)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        victim, running = next(iter(client.run(os.getpid).values())), pool.submit(run, client)
        while sum(len(keys) for keys in client.has_what().values()) < 10:
            assert not running.done()
            time.sleep(0.02)
        os.kill(victim, signal.SIGTERM)
        assert all(one.equals(other) for one, other in zip(running.result(), expected, strict=True))
