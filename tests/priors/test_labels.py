"""A prior for one label of an array."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pmlik

ROWS = {"g": list("aaaabbbbcccc"), "y": np.array([1, 2, 0, 1, 3, 2, 4, 3, -2, 0, -1, -1.0])}
MEANS = np.array([1, 3, -1])


def cells(priors):
    return pmlik.regression("y ~ 0 + g", ROWS, priors=priors, fixed={"sigma": 1})


def test_a_label_wins_over_its_term_in_either_order_and_later():
    term, label = {"g": "Normal(0, 1)"}, {"g[ b ]": "Normal(1, 0.5)"}
    for model in (cells(term | label), cells(label | term), cells(label).with_priors(term)):
        assert model.find_MAP().params.to_numpy() == pytest.approx([0.8, 2, -0.8])
        assert list(model.priors) == ["g", "g[b]"]


@pytest.fixture(scope="module")
def mixed():
    return cells({"g": "Normal(0, 1)", "g[b]": "Flat()", "g[c]": "Truncated(Normal(0, 1), lower=0)"})


def test_each_entry_has_its_own_form_and_support(mixed, tmp_path):
    pmlik.save(mixed, tmp_path / "mixed.nc")
    draws = pmlik.load(tmp_path / "mixed.nc").model.sample(3000, random_seed=0)["posterior"]["g"].values.reshape(-1, 3)
    sd = 5**-0.5
    for own, exact in zip(
        draws.T, [stats.norm(0.8, sd), stats.norm(3, 0.5), stats.truncnorm(0.8 / sd, np.inf, -0.8, sd)], strict=True
    ):
        assert stats.ks_1samp(own, exact.cdf)[0] < 0.02


def test_the_pymc_model_has_those_entries(mixed):
    theirs, values = mixed.pymc, np.array([0.5, 2.0, 0.3])
    expected = stats.norm.logpdf(0.5) + stats.halfnorm.logpdf(0.3)
    assert pm.logp(theirs["g"], values).eval(mode="FAST_COMPILE") == pytest.approx(expected)
    assert pmlik.wrap(theirs).compare(fit=mixed.sample(random_seed=0)).table["mean"].iloc[2] > 0


def test_influence_and_tipping_points_are_by_label():
    model = cells({"g[b]": "Normal(0, 0.5)"})
    table = model.influence(0).table
    assert table.loc["g[b]", "weight"] == pytest.approx(0.5) and table["conflict_p"].notna().tolist() == [
        False,
        True,
        False,
    ]
    tipping = model.robustness("g[b] > 0", random_seed=0).tipping
    assert list(tipping.index) == ["g[b].mu", "g[b].sigma"]
    row = tipping.loc["g[b].mu"]
    assert row["below"] == pytest.approx(2 * stats.norm.ppf(0.95) * 8**-0.5 - 3, abs=4 * row["below_mcse"])


def test_one_component_of_a_mixture_and_one_cutpoint():
    y = np.random.default_rng(0).normal(np.repeat([0, 6], 30))
    by_label, by_list = ({"mu": "Normal(6, 9)", "mu[0]": "Normal(1, 0.1)"}, {"mu": "Normal([1, 6], [0.1, 9])"})
    first, second = (pmlik.mixture(y, "normal", 2, priors=each).find_MAP().params for each in (by_label, by_list))
    assert first.to_numpy() == pytest.approx(second.to_numpy(), abs=1e-6)
    grades = [0, 0, 1, 1, 1, 2]
    by_label, by_list = (
        {"cutpoints": "Normal(0, 5)", "cutpoints[1]": "Normal(3, 1)"},
        {"cutpoints": "Normal([0, 3], [5, 1])"},
    )
    first, second = (
        pmlik.iid(grades, "ordered_logistic", priors=each).find_MAP().params for each in (by_label, by_list)
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy())


def test_an_aliased_column_is_offered_as_fixed():
    rows = {"a": list("ppppqqqqrr"), "b": list("uuvvuuvvuu"), "y": np.arange(10.0) ** 2}
    with pytest.raises(pmlik.FitError, match=r"fixed=\{'a:b\[r, v\]': 0\}"):
        pmlik.regression("y ~ a*b", rows).find_MLE()
    assert pmlik.regression("y ~ a*b", rows, priors={"a:b[r, v]": "Normal(2, 1)"}).find_MAP().params[
        "a:b[r, v]"
    ] == pytest.approx(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cells({"g[d]": "Normal(0, 1)"}), "Unknown parameter 'g\\[d\\]'"),
        (lambda: cells({"g[a]": "Normal([0, 1], 1)"}), "does not suit g\\[a\\]"),
        (lambda: pmlik.iid(list("aab"), "categorical", priors={"p[a]": "Beta(1, 1)"}), "one prior for all"),
        (lambda: pmlik.iid([0, 1, 2], "ordered_logistic", priors={"cutpoints[0]": "Cauchy(0, 1)"}), "must be a Normal"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(pmlik.InputError, match=message):
        build()
