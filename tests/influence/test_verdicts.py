"""Every sentence about a prior is true of the measures behind it."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, special, stats

import pmlik
from pmlik.influence.verdict import matters, verdict
from pmlik.report.answer import _headline, _verdict

SCORES = stats.norm.ppf((np.arange(20) + 0.5) / 20)
NAN, INF = np.nan, np.inf
FORECASTS = {
    None: None,
    "range": {"n": 900, "low": 300, "high": INF, "reason": "forecast"},
    "never": {"n": INF, "low": INF, "high": INF, "reason": "why"},
    "perhaps never": {"n": INF, "low": 300, "high": INF, "reason": "why"},
    "none": {"n": NAN, "low": NAN, "high": NAN, "reason": "why"},
}


def row_of(shift, weight, width, conflict_p=NAN):
    words = {"driver": "", "supplier": "", "unit": "observations", "note": ""}
    worth = 50 * weight / (1 - weight)
    return pd.Series(
        {"shift": shift, "weight": weight, "width": width, "worth": worth, "conflict_p": conflict_p} | words
    )


def test_every_combination_of_measures_gives_a_true_sentence():
    choices = [(NAN, 0, -0.04, 0.8), (NAN, 0, 0.01, 0.4), (NAN, 1, 0.97, 0.4, 1.5), (NAN, 0.5, 0.001), FORECASTS]
    for shift, weight, width, p, forecast in itertools.product(*choices):
        row, is_over = row_of(shift, weight, width, p), shift == 0.8 or weight == 0.4 or width in (0.4, 1.5)
        is_clear = not (is_over or np.isnan(shift) or np.isnan(width))
        needed = {"n": 20, "low": 20, "high": 20} if is_clear and forecast else FORECASTS[forecast]
        said = verdict("b", row, needed, size=50)
        claims = {
            "It matters": is_over,
            "too little to matter": is_clear and not forecast,
            "does not matter from about 20 rows": is_clear and bool(forecast),
            "could not be determined": not (is_over or is_clear),
            "worth": weight > 0,
            "as wide": width in (0.4, 1.5),
            "disagree": p == 0.001,
            "no difference": (shift, weight, width) == (0, 0, 1),
            "moves the estimate": np.isfinite(shift) and (shift, weight, width) != (0, 0, 1),
            "will not fade": is_over and forecast == "never",
            "may never fade": is_over and forecast == "perhaps never",
            "would take about 900": is_over and forecast == "range",
            "nan": False,
        }
        assert {claim: claim in said for claim in claims} == claims, said
        assert matters(row) is (True if is_over else False if is_clear else None)


def test_the_headline_clears_the_prior_only_if_every_label_does():
    rows = {True: row_of(1, 0.3, 0.8), False: row_of(0.01, 0.01, 1), None: row_of(NAN, 0.01, NAN)}
    for outcomes in itertools.product(rows, repeat=2):
        verdicts = [_verdict(k, rows[each], verdict(k, rows[each])) for k, each in zip("ab", outcomes, strict=True)]
        headline = _headline(verdicts)[0]
        assert ("data decides" in headline) == (outcomes == (False, False))
        assert headline.startswith("The prior matters") == (True in outcomes)


def test_a_prior_that_cuts_off_both_tails():
    model = pmlik.iid(SCORES, "normal", fixed={"sigma": 1}, priors={"mu": "Uniform(-0.2, 0.2)"})
    result, cut = model.influence(random_seed=0), stats.truncnorm(-0.2 * 20**0.5, 0.2 * 20**0.5)
    assert result.table.loc["mu", "width"] == pytest.approx(cut.ppf(0.975) / 1.96, rel=0.05)
    assert "It matters" in result.verdicts["mu"]
    assert "could not be determined" in pmlik.wrap(model.pymc).influence(random_seed=0).verdicts["mu"]


def test_a_widened_reference_against_quadrature():
    y, grid = np.array([0, 1, 1, 2, 3, 5, 9, 14, 0, 4, 22, 1] * 3), np.linspace(-6, 6, 4001)
    model = pmlik.iid(y, "negative_binomial", fixed={"mu": 5}, priors={"alpha": "LogNormal(1, 0.3)"})
    rows = stats.nbinom.logpmf(y[:, None], np.exp(grid), special.expit(grid - np.log(5))).sum(axis=0)

    def moment(sd, power):
        density = np.exp(rows - rows.max()) * stats.norm.pdf(grid, 1, sd)
        return integrate.trapezoid(density * grid**power) / integrate.trapezoid(density)

    row = model.influence(random_seed=0).table.loc["alpha"]
    expected = (moment(0.3, 1) - moment(3, 1)) / np.sqrt(moment(0.3, 2) - moment(0.3, 1) ** 2)
    assert row["shift"] == pytest.approx(expected, abs=4 * row["shift_mcse"])
    assert (row["reference"], "unconstrained scale" in row["note"]) == ("widened", True)


@pytest.mark.parametrize("wrapped", [False, True])
def test_only_the_priors_at_fault_are_widened(wrapped):
    rows = {"g": ["a"] * 60 + ["b"] * 3, "y": [0, 1, 1] * 20 + [1] * 3}
    priors = {"Intercept": "Normal(0, 0.3)", "g": "Normal(0, 1)"}
    model = pmlik.regression("y ~ g", rows, "bernoulli", priors=priors)
    table = (pmlik.wrap(model.pymc) if wrapped else model).influence(random_seed=0).table
    assert table["reference"].tolist() == ["flat", "widened"]
    assert (table["shift"] < -1).all()


@pytest.mark.parametrize("prior", ["flat", "Beta(1, 1)", "Uniform(0, 1)"])
def test_a_flat_prior_by_any_name_is_not_accused(prior):
    for model in (
        pmlik.iid([1, 0], "bernoulli", weights=[1, 5], priors={"p": prior}),
        pmlik.iid([1, 0], "bernoulli", weights=[3, 5000], priors={"p": prior}),
        pmlik.iid([0, 0, 1, 2, 0, 1, 3, 0], "zero_inflated_poisson", fixed={"mu": 1.5}, priors={"psi": prior}),
    ):
        [said] = model.influence(random_seed=0).verdicts
        assert said.endswith(": the prior makes no difference. That is too little to matter.")


@pytest.mark.parametrize(
    ("prior", "events", "n", "disagrees"),
    [("Beta(1, 2)", 2, 2000, False), ("Beta(0.5, 0.5)", 500, 1000, False), ("Beta(8, 8)", 10, 200, True)],
)
def test_conflict_agrees_with_the_beta_binomial(prior, events, n, disagrees):
    row = pmlik.iid([events], "binomial", trials=n, priors={"p": prior}).influence(random_seed=0).table.loc["p"]
    assert (row["conflict_p"] < 0.01) if disagrees else (row["conflict_p"] > 0.5)
    assert row["unit"] == "trials"


@pytest.mark.parametrize(("errors", "words"), [(-4, "will not fade"), (-0.5, "may never fade"), (1, "no upper limit")])
def test_a_forecast_carries_the_error_of_an_estimate_near_a_bound(errors, words):
    model = pmlik.iid(SCORES + errors / 20**0.5, "normal", fixed={"sigma": 1}, priors={"mu": "HalfNormal(5)"})
    assert words in model.washout([20], random_seed=0).verdicts()["mu"]


def test_a_wrapped_reference_with_other_coordinates_in_a_washout():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", -9, 9), 1, observed=np.tile([1.0, 3], 20))
    washout = pmlik.wrap(model).washout([4, 40], shuffle=False, random_seed=0, reference={"mu": "Normal(0, 0.5)"})
    assert washout.data["shift"].values.ravel() == pytest.approx([2, 8 / 44 * 40**0.5], rel=0.08)


def test_the_worth_names_the_prior_that_supplies_it():
    rows = {"x": 1 + SCORES / 3, "y": np.tile([-1.0, 1], 10)}
    result = pmlik.regression("y ~ x", rows, priors={"x": "Normal(0, 0.1)", "Intercept": "Normal(0, 50)"})
    assert "(all priors together, mostly that on x)" in result.influence(random_seed=0).verdicts["Intercept"]


@pytest.mark.parametrize("stated", ["Uniform(-5, 5)", "Normal(0, 50)"])
def test_a_reference_that_is_narrower_than_the_prior(stated):
    model = pmlik.iid(SCORES - SCORES.mean(), "normal", fixed={"sigma": 1}, priors={"mu": stated})
    row = model.influence(random_seed=0, reference={"mu": "Uniform(-0.1, 0.3)"}).table.loc["mu"]
    cut = stats.truncnorm(-0.1 * 20**0.5, 0.3 * 20**0.5)
    assert row["shift"] == pytest.approx(-cut.mean(), abs=4 * row["shift_mcse"])
    assert row["width"] == pytest.approx(3.92 / np.ptp(cut.interval(0.95)), rel=0.05)
