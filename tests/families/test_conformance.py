"""What every family must do."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import pmlik
from pmlik.families import FAMILIES
from pmlik.parameters import flatten, read_point
from tests import cases
from tests.cases import CASES, CENSORABLE, REGRESSIONS
from tests.contracts import assert_is_a_target, assert_is_pymcs_density

every_family = pytest.mark.parametrize("name", CASES)


def test_every_family_has_a_case():
    assert CASES.keys() == FAMILIES.keys()


@every_family
def test_the_log_likelihood_is_scipys(name):
    model, expected = cases.iid(name), CASES[name].logp(cases.sample(name))
    assert model.log_likelihood(CASES[name].truth, pointwise=True) == pytest.approx(expected, rel=1e-10)
    assert model.log_likelihood(CASES[name].truth) == pytest.approx(expected.sum(), rel=1e-10)
    flat = model.source.mle.posterior
    assert flat.value(flat.space.locate(CASES[name].truth)[None])[0] == pytest.approx(expected.sum(), rel=1e-10)


@pytest.mark.parametrize("name", CENSORABLE)
def test_censoring_and_truncation_are_scipys(name):
    case, y, (lower, upper) = CASES[name], cases.sample(name), cases.intervals(name)
    low, high, step = y.min(), y.max(), FAMILIES[name].values.discrete
    below = case.scipy.cdf(low - step)
    masses = case.scipy.cdf(np.minimum(upper, high)) - np.maximum(case.scipy.cdf(lower), below)
    expected = np.where(lower == upper, case.logp(y), np.log(masses + (lower == upper)))
    model = cases.iid(name, interval=(lower, upper), truncation=(low, high))
    found = model.log_likelihood(case.truth, pointwise=True)
    assert found == pytest.approx(expected - np.log(case.scipy.cdf(high) - below), rel=1e-7)


def models():
    yield from (pytest.param(lambda name=name: cases.iid(name), id=name) for name in CASES)
    yield from (pytest.param(lambda name=name: cases.regression(name), id=f"{name}-regression") for name in REGRESSIONS)
    for name in CENSORABLE:
        weights = 1 + np.arange(201) % 3
        yield pytest.param(
            lambda name=name, weights=weights: cases.iid(name, interval=cases.intervals(name), weights=weights),
            id=f"{name}-censored-weighted",
        )


@pytest.mark.parametrize("build", list(models()))
def test_derivatives_match_differences(build):
    assert_is_a_target(replace(build().source.posterior, jacobian=True))


@pytest.mark.parametrize("build", list(models()))
def test_the_pymc_model_has_the_same_posterior(build):
    model = build()
    wrapped = pmlik.wrap(model.pymc)
    assert_is_pymcs_density(wrapped)
    ours, theirs = model.find_MAP(), wrapped.find_MAP()
    assert theirs.log_likelihood == pytest.approx(ours.log_likelihood, abs=1e-5)
    assert theirs.mode.value == pytest.approx(ours.mode.value, abs=1e-6)
    found = theirs.derived["estimate"].combine_first(theirs.params)[ours.params.index]
    assert found.to_numpy() == pytest.approx(ours.params.to_numpy(), rel=1e-5, abs=1e-6)
    errors = theirs.derived["se"].combine_first(theirs.se)[ours.params.index]
    assert errors.to_numpy() == pytest.approx(ours.se.to_numpy(), rel=1e-3, nan_ok=True)
    assert wrapped.n == model.n


@every_family
def test_simulated_parameters_are_recovered(name):
    model = cases.iid(name, 3001)
    fit, variables = model.find_MLE(), model.source.posterior.space.variables
    truth = flatten(variables, read_point(CASES[name].truth, variables)[0])[0]
    for label, value in zip(fit.params.index, truth, strict=True):
        low, high = fit.interval(label, prob=0.9999)
        assert low <= value <= high, label
        assert high - low < 1.2 * max(abs(value), 1), label


@every_family
def test_replicated_data_is_like_the_data(name):
    model, y = cases.iid(name), cases.sample(name)
    tree = model.predictive(model.sample(random_seed=1), draws=50, random_seed=1)
    replicas = tree["posterior_predictive"]["y"].values.reshape(-1, *y.shape[1:])
    for cut in np.quantile(y, [0.25, 0.6], axis=0):
        assert (replicas <= cut).mean(axis=0) == pytest.approx((y <= cut).mean(axis=0), abs=0.08)


@pytest.mark.parametrize("build", [p for p in models() if "censored" not in p.id])
def test_a_posterior_is_centred_on_its_estimates(build):
    model = build()
    if "skew_normal" in repr(model):  # its shelf near alpha = 0 slows any sampler, which rightly says so
        warnings.filterwarnings("ignore", "The effective sample size|R-hat", pmlik.PmlikWarning)
    table = model.compare(random_seed=1).table
    assert (abs(table["map"] - table["mean"]) < 1.3 * table["sd"]).all()
    smooth = table["map_se"].notna()  # at the edge of the support the posterior is exponential
    assert table["laplace_sd"][smooth].to_numpy() == pytest.approx(table["sd"][smooth].to_numpy(), rel=0.6)
    influence = model.influence(random_seed=1).table
    assert influence["weight"].dropna().between(0, 1).all()
    assert influence["contraction"].dropna().max() > 0.9
