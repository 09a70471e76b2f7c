"""Memory, and data that does not fit in it."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
from distributed import Client, LocalCluster

import pmlik
from tests.benchmarks import data
from tests.benchmarks.timing import shown

HEADER = "| Work | Time | Memory |\n|---|---|---|"


def time_and_memory(run):
    started = time.perf_counter()
    run()
    elapsed = time.perf_counter() - started
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return elapsed, peak


def _traced(work, frame, run):
    (elapsed, peak), size = time_and_memory(run), frame.memory_usage().sum()
    return f"| {work} | {shown(elapsed)} | {peak / 1e6:,.0f} MB above {size / 1e6:,.0f} MB of data |"


def memory():
    frame, formula = data.regression("bernoulli", 1_000_000, 20)
    yield _traced(
        "logistic MLE and posterior, 1,000,000 × 20",
        frame,
        lambda: pmlik.regression(formula, frame, "bernoulli").compare(),
    )
    with tempfile.TemporaryDirectory() as folder:
        yield _traced(
            "logistic report with its washout, 1,000,000 × 20",
            frame,
            lambda: pmlik.regression(formula, frame, "bernoulli").report(Path(folder, "report.html")),
        )


def parquet(files=80, rows=250_000):
    frame, eta, terms, rng = data.predictors(rows, 10)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory() as folder, LocalCluster(**options) as cluster, Client(cluster) as client:
        for at in range(files):
            jittered = frame + 1e-3 * rng.normal(size=frame.shape)
            jittered.assign(y=data.RESPONSES["bernoulli"](eta, rng)).to_parquet(Path(folder, f"{at}.parquet"))
        workers, started = client.scheduler_info()["workers"].keys(), time.perf_counter()
        model = pmlik.regression(f"y ~ {terms}", dd.read_parquet(folder), "bernoulli")
        for work, run in (("building and the MLE", model.find_MLE), ("then the posterior", model.sample)):
            run()
            assert client.scheduler_info()["workers"].keys() == workers, "a worker was restarted"
            elapsed = shown(time.perf_counter() - started)
            yield f"| Parquet, {files * rows:,} × 10, logistic: {work} | {elapsed} | 2 workers capped at 1 GB |"
            started = time.perf_counter()


SECTIONS = (memory, parquet)
