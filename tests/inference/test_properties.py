"""Invariances that hold for any data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pmlik
from tests.cases import CASES

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**31)
LOCATION_SCALE = {
    "normal": ("mu", "sigma"),
    "cauchy": ("alpha", "beta"),
    "laplace": ("mu", "b"),
    "logistic": ("mu", "s"),
    "gumbel": ("mu", "beta"),
}
REGULAR = st.sampled_from([*LOCATION_SCALE, "gamma", "weibull", "lognormal", "wald", "beta", "poisson", "geometric"])


def draw(name, seed, n=41):
    return CASES[name].scipy.rvs(size=n, random_state=seed)


def assert_same(first, second):
    assert first.params.to_numpy() == pytest.approx(second.params.to_numpy(), rel=1e-6, abs=1e-8)
    assert first.se.to_numpy() == pytest.approx(second.se.to_numpy(), rel=1e-5, nan_ok=True)


@quick
@given(
    st.sampled_from(list(LOCATION_SCALE)),
    seeds,
    st.floats(-1e5, 1e5),
    st.integers(-12, 12),
    st.sampled_from(["find_MLE", "find_MAP"]),
)
def test_shifting_and_rescaling_move_the_estimates_alike(name, seed, shift, exponent, method):
    y, scale, (location, spread) = draw(name, seed), 10.0**exponent, LOCATION_SCALE[name]
    before, after = (getattr(pmlik.iid(data, name), method)().params for data in (y, scale * (y + shift)))
    assert after[location] / scale - shift == pytest.approx(before[location], abs=1e-6)
    assert after[spread] / scale == pytest.approx(before[spread], rel=1e-6)


@quick
@given(seeds, st.floats(-1e6, 1e6), st.integers(-9, 9))
def test_a_predictors_units_only_rescale_its_slope(seed, shift, exponent):
    x, y, scale = draw("normal", seed), draw("poisson", seed + 1), 10.0**exponent
    before, after = (
        pmlik.regression("y ~ x", {"x": each, "y": y}, "poisson").find_MLE() for each in (x, scale * (x + shift))
    )
    assert after.params["x"] * scale == pytest.approx(before.params["x"], abs=1e-7)
    assert after.se["x"] * scale == pytest.approx(before.se["x"], rel=1e-6)


@quick
@given(REGULAR, seeds)
def test_row_order_changes_nothing(name, seed):
    y = draw(name, seed)
    assert_same(pmlik.iid(y, name).find_MAP(), pmlik.iid(np.random.default_rng(seed).permutation(y), name).find_MAP())


@quick
@given(REGULAR, seeds, st.floats(-8, 8))
def test_the_start_changes_nothing(name, seed, distance):
    model = pmlik.iid(draw(name, seed), name)
    posterior = model.source.posterior
    start = dict(zip(posterior.parameters.labels, posterior.parameters.at(posterior.start + distance), strict=True))
    assert_same(model.find_MLE(initvals=start), model.find_MLE())


@quick
@given(REGULAR, seeds)
def test_a_weight_of_two_is_a_repeated_row(name, seed):
    y, weights = draw(name, seed), 1 + (np.arange(41) % 4 == 1)
    weighted, repeated = (pmlik.iid(y, name, weights=weights).find_MAP(), pmlik.iid(y.repeat(weights), name).find_MAP())
    assert_same(weighted, repeated)
    assert weighted.bic == pytest.approx(repeated.bic)


@quick
@given(REGULAR, seeds)
def test_a_flat_map_is_the_mle(name, seed):
    y = draw(name, seed)
    assert_same(pmlik.iid(y, name, priors="flat").find_MAP(), pmlik.iid(y, name).find_MLE())
