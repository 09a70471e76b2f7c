"""A wrapped model's data is kept out of its compiled code."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.link.numba import NumbaLinker
from scipy import optimize, stats

import pmlik
from pmlik.density.graph import templates


def rows(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 5, n)
    return {"x": x, "g": rng.integers(3, size=n), "seen": 3 * np.exp(-0.7 * x) + 0.2 * rng.normal(size=n)}


# Each mean, in PyTensor and in NumPy, and whether its rows can be taken apart.
MEANS = {
    "curve": (lambda b, x, g: b[0] * pt.exp(-b[1] * x) + b[2], lambda b, x, g: b[0] * np.exp(-b[1] * x) + b[2], True),
    "indexed": (lambda b, x, g: b[g] * x, lambda b, x, g: b[g] * x, True),
    "standardised": (
        lambda b, x, g: b[g] + b[0] * (x - x.mean()) / x.std(),
        lambda b, x, g: b[g] + b[0] * stats.zscore(x),
        True,
    ),
    "scaled by a statistic": (lambda b, x, g: b[g] * x.max() + x, lambda b, x, g: b[g] * x.max() + x, True),
    "running total": (lambda b, x, g: (b[g] * x).cumsum() / 50, lambda b, x, g: (b[g] * x).cumsum() / 50, False),
    "centred": (lambda b, x, g: b[g] * x - (b[g] * x).mean(), lambda b, x, g: b[g] * x - (b[g] * x).mean(), False),
    "capped by a maximum that seldom binds": (
        lambda b, x, g: b[g] * pt.minimum(1, 20 / (b[0] ** 2 * x).max()),
        lambda b, x, g: b[g] * min(1, 20 / (b[0] ** 2 * x).max()),
        False,
    ),
}


def wrapped(mean, data):
    with pm.Model(coords={"row": range(len(data["x"]))}) as model:
        x, g, seen = (pm.Data(name, value, dims="row") for name, value in data.items())
        pm.Normal("y", mean(pm.Normal("b", 1, 3, shape=3), x, g), 0.2, observed=seen, dims="row")
    return pmlik.wrap(model)


def pointwise(plain, b, data):
    return stats.norm.logpdf(data["seen"], plain(b, data["x"], data["g"]), 0.2)


@pytest.mark.parametrize("name", MEANS)
def test_other_data_and_parts_of_it_give_scipys_likelihood(name):
    graph, plain, has_separate_rows = MEANS[name]
    model, b = wrapped(graph, rows(30)), np.array([2.5, 0.6, -0.3])
    for data in (rows(30), rows(3), rows(41), rows(60_000)):
        likelihood, each = model.with_data(data).source.posterior.likelihood, pointwise(plain, b, data)
        assert likelihood.value(b[None], 0.0) == pytest.approx(each.sum(), rel=1e-10)
        for counts in (np.arange(len(each)) % 2, np.arange(len(each)) % 3):
            part = likelihood.units(None, None).subset(counts)
            assert part.value(b[None], 0.0) == pytest.approx(counts @ each, rel=1e-10)
    assert (likelihood.subsample is not None) == has_separate_rows


@pytest.mark.parametrize("name", ["curve", "indexed", "standardised", "scaled by a statistic"])
def test_other_data_needs_no_compilation(name, monkeypatch):
    graph, plain, _ = MEANS[name]
    model, data = wrapped(graph, rows(30)), rows(45)
    model.find_MAP()
    monkeypatch.setattr(pm, "compile", None)
    monkeypatch.setattr(NumbaLinker, "make_all", None)
    monkeypatch.setattr(templates, "stabilised", None)
    found = model.with_data(data).find_MAP().params
    best = optimize.minimize(lambda b: ((b - 1) ** 2).sum() / 18 - pointwise(plain, b, data).sum(), [3, 1, 0])
    assert found.to_numpy() == pytest.approx(best.x, abs=1e-4)


def test_a_curve_on_many_rows():
    graph, plain, _ = MEANS["curve"]
    data = rows(120_000)
    fit = wrapped(graph, data).find_MLE()
    best = optimize.least_squares(lambda b: (plain(b, data["x"], None) - data["seen"]) / 0.2, [3, 1, 0], xtol=1e-13)
    assert fit.params.to_numpy() == pytest.approx(best.x, abs=1e-6)
    assert fit.se.to_numpy() == pytest.approx(np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal()), rel=0.01)


def test_a_level_that_the_subsample_lacks_is_still_fitted():
    data = rows(50_000)
    data["g"] = np.where(np.arange(50_000) == 7, 2, data["g"] % 2)
    fit = wrapped(MEANS["indexed"][0], data).find_MLE()
    assert fit.params["b[2]"] == pytest.approx(data["seen"][7] / data["x"][7])
