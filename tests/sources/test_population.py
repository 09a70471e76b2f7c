"""Means over the population of groups."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pmlik

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"g": np.arange(480) // 12, "h": RNG.integers(0, 15, 480), "x": RNG.normal(size=480)})
ETA = 1.2 * RNG.normal(size=40)[FRAME["g"]] + (0.3 + 0.5 * RNG.normal(size=40)[FRAME["g"]]) * FRAME["x"]
FRAME = FRAME.assign(count=RNG.poisson(np.exp(ETA + 0.5 * RNG.normal(size=15)[FRAME["h"]])))
FRAME = FRAME.assign(hit=RNG.binomial(1, special.expit(3 * ETA - 1)))


@cache
def counts():
    return pmlik.regression("count ~ x + (1 + x|g) + (1|h)", FRAME, "poisson")


def variance_of_g(params, x):
    sd, slope, corr = (
        params[f"{name}(g)[{at}]"] for name, at in (("sd", "Intercept"), ("sd", "x"), ("corr", "Intercept, x"))
    )
    return sd**2 + 2 * corr * sd * slope * x + (slope * x) ** 2


def test_each_grouping_is_averaged_over_unless_its_group_is_known():
    fit, x = counts().find_MLE(), np.array([-1.0, 2])
    p, effect = fit.params, fit.derived.loc["1|h[3]", "estimate"]
    over_g = np.exp(p["Intercept"] + p["x"] * x + variance_of_g(p, x) / 2)
    for groups in ({}, {"g": [99, 98], "h": [77, 77]}, {"h": [77, 77]}):
        assert counts().predict(fit, {"x": x, **groups})["mean"].tolist() == pytest.approx(
            over_g * np.exp(p["sd(h)"] ** 2 / 2)
        )
    mixed = counts().predict(fit, {"x": x, "h": [3, 77]})["mean"].tolist()
    assert mixed == pytest.approx(over_g * np.exp([effect, p["sd(h)"] ** 2 / 2]))


def test_a_new_groups_interval_is_for_that_group_and_no_groups_is_for_the_population():
    fit = counts().find_MLE()
    new, whole = (counts().predict(fit, rows).iloc[0] for rows in ({"x": [0], "g": [99], "h": [99]}, {"x": [0]}))
    assert new["low"] < whole["low"] / 5 < whole["high"] * 2 < new["high"]


def test_a_posteriors_mean_averages_each_draws_population():
    model = pmlik.regression("count ~ (1|g)", FRAME, "poisson")
    tree = model.derive(q="mean()").sample(random_seed=0)
    each = np.exp(tree["posterior"]["Intercept"] + tree["posterior"]["sd(g)"] ** 2 / 2).values
    assert tree["posterior"]["q"].values == pytest.approx(each)
    assert model.predict(tree, {"g": ["new"]})["mean"].item() == pytest.approx(each.mean())


def test_a_steep_link_under_a_large_sd():
    model = pmlik.regression("hit ~ (1|g)", FRAME, "bernoulli", fixed={"sd(g)": 8})
    fit = model.find_MLE()
    exact = integrate.quad(lambda z: special.expit(fit.params["Intercept"] + 8 * z) * stats.norm.pdf(z), -9, 9)[0]
    assert model.predict(fit, {"other": [1]})["mean"].item() == pytest.approx(exact, rel=1e-6)


def test_categories_average_over_all_of_their_effects():
    fixed = {"sd(g)": [1, 2], "corr(g)": [0.5]}
    model = pmlik.regression("y ~ (1|g)", FRAME.assign(y=FRAME["count"].clip(0, 2)), "categorical", fixed=fixed)
    fit = model.find_MLE()
    scores = fit.params.to_numpy() + RNG.multivariate_normal([0, 0], [[1, 1], [1, 4]], 400_000)
    exact = special.softmax(np.c_[np.zeros(len(scores)), scores], axis=1).mean(axis=0)
    assert model.predict(fit, {"g": [-1]})["mean"].tolist() == pytest.approx(exact, abs=2e-3)


def test_a_mistyped_grouping_column_is_not_taken_for_the_population():
    with pytest.raises(pmlik.InputError, match="Did you mean 'G'"):
        counts().predict(counts().find_MLE(), {"x": [0], "G": [1], "h": [1]})
