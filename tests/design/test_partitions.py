"""Dask data, on a real cluster of worker processes."""

import os
import signal
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import pmlik
from pmlik.design.partitions import PartitionedRows
from tests.cases import logistic_rows

FRAME = pd.DataFrame(logistic_rows(40_000, [0.5, -0.3]))
# Sorted, so that most partitions lack most levels, and each has its own mean.
FRAME = FRAME.sort_values("x0", ignore_index=True).assign(g=np.repeat(list("dacb"), 10_000))
FORMULA = "y ~ scale(x0) + x1 + g"


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def stored(client, tmp_path):
    dd.from_pandas(FRAME, npartitions=5).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def assert_same(ours, theirs):
    pd.testing.assert_series_equal(ours.params, theirs.params, rtol=1e-8, atol=1e-8)
    pd.testing.assert_series_equal(ours.se, theirs.se, rtol=1e-6)


def count_passes(monkeypatch, action=lambda count: None):
    passes, run = [], PartitionedRows._each

    def counted(self, *arguments):
        passes.append(action(len(passes)))
        return run(self, *arguments)

    monkeypatch.setattr(PartitionedRows, "_each", counted)
    return passes


def test_estimates_and_the_posterior_match_memory_in_few_passes(stored, monkeypatch):
    passes = count_passes(monkeypatch)
    spread, local = (
        pmlik.regression(FORMULA, data, "bernoulli", priors={"x1": "Normal(0, 0.1)"}) for data in (stored, FRAME)
    )
    draws = [model.sample(random_seed=1)["posterior"]["x1"] for model in (spread, local)]
    assert len(passes) <= 12
    assert draws[0].mean().item() == pytest.approx(draws[1].mean().item(), abs=0.1 * draws[1].std().item())
    assert_same(spread.find_MLE(), local.find_MLE())
    assert_same(spread.find_MAP(), local.find_MAP())
    shifts = [model.influence(random_seed=1).table.loc["x1", "shift"] for model in (spread, local)]
    assert shifts[0] == pytest.approx(shifts[1], rel=0.1)


def test_a_worker_killed_mid_fit_changes_nothing(client, stored, monkeypatch):
    model = pmlik.regression(FORMULA, stored, "bernoulli")
    victim = next(iter(client.run(os.getpid).values()))

    def kill_during(count):
        if count == 1:
            threading.Timer(0.02, os.kill, (victim, signal.SIGKILL)).start()

    passes = count_passes(monkeypatch, kill_during)
    assert_same(model.find_MLE(), pmlik.regression(FORMULA, FRAME, "bernoulli").find_MLE())
    assert len(passes) > 1
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_arrays_censoring_and_sufficient_rows(client):
    y = np.random.default_rng(0).weibull(2, 9000)
    spread = pmlik.iid(da.from_array(y, 3000), "weibull", event=da.from_array(np.arange(9000) < 7000, 3000))
    assert_same(spread.find_MLE(), pmlik.iid(y, "weibull", event=np.arange(9000) < 7000).find_MLE())
    linear = [pmlik.regression("x1 ~ x0 + g", data).find_MAP() for data in (dd.from_pandas(FRAME, 4), FRAME)]
    assert_same(*linear)


def test_what_would_crawl_or_needs_memory_is_refused(stored):
    model = pmlik.regression(FORMULA, stored, "bernoulli")
    with pytest.raises(pmlik.FitError, match="thousands of passes"):
        model.sample(method="nuts")
    with pytest.raises(pmlik.InputError, match="in memory"):
        model.washout()
    with pytest.raises(pmlik.InputError, match="in memory"):
        pmlik.regression("y ~ (1|g)", stored, "bernoulli")


def test_repeated_fits_take_an_executor(client):
    model = pmlik.regression("y ~ x1", FRAME.iloc[::100], "bernoulli", priors={"x1": "Normal(0, 0.1)"})
    here, there = (model.washout(orderings=2, random_seed=1, executor=each).data for each in (None, client))
    assert there["shift"].values == pytest.approx(here["shift"].values, nan_ok=True, rel=1e-6)
    ranks = [pmlik.rank(FRAME["x1"][:500], ["normal", "logistic"], executor=each) for each in (None, client)]
    pd.testing.assert_frame_equal(*ranks)


SMALL = FRAME.iloc[::200].assign(w=lambda frame: 1 + np.arange(len(frame)) % 3)
PARTS = dd.from_pandas(SMALL, 4)


def test_columns_are_taken_by_name():
    model = pmlik.iid(SMALL[["x0", "x1"]], "mv_normal")
    means = model.with_data(PARTS[["x1", "x0"]] + 1).find_MLE().params[:2]
    assert means.tolist() == pytest.approx([SMALL["x0"].mean() + 1, SMALL["x1"].mean() + 1])


@pytest.mark.parametrize("data", [SMALL, PARTS], ids=["pandas", "dask"])
def test_the_wrong_columns_are_refused(data):
    with pytest.raises(pmlik.InputError, match="Pick one"):
        pmlik.iid(data, "normal")
    with pytest.raises(pmlik.InputError, match="columns are x0, x1"):
        pmlik.iid(SMALL[["x0", "x1"]], "mv_normal").with_data(data[["x1", "w"]])


def test_a_series_takes_its_options_by_position():
    elsewhere = dd.from_pandas(SMALL["w"].set_axis(SMALL.index + 7), 4)
    for weights in (PARTS["w"], elsewhere, da.from_array(SMALL["w"].to_numpy(), 50)):
        fit = pmlik.iid(PARTS["x1"], "normal", weights=weights).find_MLE()
        assert fit.params["mu"] == pytest.approx(np.average(SMALL["x1"], weights=SMALL["w"]))
    for weights in (SMALL["w"], dd.from_pandas(SMALL["w"], 3), da.from_array(SMALL["w"].to_numpy(), 60)):
        with pytest.raises(pmlik.InputError, match="weights"):
            pmlik.iid(PARTS["x1"], "normal", weights=weights)
