"""Intervals that allow for an estimated scale, against least squares and by their coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import pmlik
from tests import cases, hunts
from tests.lengths import long_except

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=12), "g": list("abc") * 4, "y": RNG.lognormal(size=12)})
NEW = pd.DataFrame({"x": [0, 4.0], "g": ["a", "c"]})


@pytest.mark.parametrize(
    ("family", "response", "back"), [("normal", "y", np.asarray), ("lognormal", "np.log(y)", np.exp)]
)
@pytest.mark.parametrize("prob", [0.8, 0.99])
def test_a_normal_linear_model_is_exact(family, response, back, prob):
    model, theirs = pmlik.regression("y ~ g + x", ROWS, family), smf.ols(f"{response} ~ g + x", ROWS).fit()
    ends = model.find_MLE().summary(prob)[["low", "high"]]
    assert ends.drop("sigma").to_numpy() == pytest.approx(theirs.conf_int(1 - prob).to_numpy(), rel=1e-4)
    assert ends.loc["sigma"].to_numpy() == pytest.approx(np.sqrt(theirs.ssr / stats.chi2.interval(prob, 8)[::-1]))
    ours, predicted = model.predict(model.find_MLE(), NEW, "response", prob), theirs.get_prediction(NEW)
    assert ours[["low", "high"]].to_numpy() == pytest.approx(back(predicted.conf_int(obs=True, alpha=1 - prob)))


def test_the_interval_for_a_mean():
    model, theirs = pmlik.regression("y ~ g + x", ROWS), smf.ols("y ~ g + x", ROWS).fit()
    ours = model.predict(model.find_MLE(), NEW)[["low", "high"]]
    assert ours.to_numpy() == pytest.approx(theirs.get_prediction(NEW).conf_int(), rel=1e-6)


def test_one_sample_and_several_columns():
    y = ROWS[["x", "y"]].to_numpy()
    expected = tuple(stats.ttest_1samp(y[:, 0], 0).confidence_interval())
    assert pmlik.iid(y[:, 0], "normal").find_MLE().interval("mu") == pytest.approx(expected, rel=1e-5)
    assert pmlik.iid(y, "mv_normal").find_MLE().interval("mu[0]") == pytest.approx(expected, rel=0.01)


def test_nothing_changes_without_an_estimated_scale():
    for model in (cases.regression("poisson"), pmlik.regression("y ~ x", ROWS, fixed={"sigma": 1})):
        fit = model.find_MLE()
        assert fit.interval("x") == fit.interval("x", adjust=False)


def test_a_map_whose_priors_decide_needs_little_adjustment():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(4, 5)), columns=list("abcdy"))
    priors = {"sigma": "LogNormal(0, 0.1)"} | dict.fromkeys(["Intercept", *"abcd"], "Normal(0, 1)")
    model = pmlik.regression("y ~ a + b + c + d", frame, priors=priors)
    expected = np.quantile(model.sample(10_000, random_seed=0)["posterior"]["a"], [0.025, 0.975])
    assert model.find_MAP().interval("a") == pytest.approx(expected, abs=0.08)


def test_balanced_groups_have_the_degrees_of_freedom_of_their_means():
    g = np.arange(48) // 8
    y = 3 * RNG.normal(size=6)[g] + RNG.normal(size=48)
    fit, means = pmlik.regression("y ~ (1|g)", {"g": g, "y": y}).find_MLE(), y.reshape(6, 8).mean(axis=1)
    expected = np.array(stats.ttest_1samp(means, 0).confidence_interval())
    assert fit.interval("Intercept") == pytest.approx(expected, abs=0.01 * np.ptp(expected))

    def restricted(sd):  # with sigma at its estimate, which the rows within groups all but fix
        variance = sd**2 + fit.params["sigma"] ** 2 / 8
        return -5 / 2 * np.log(variance) - 6 * means.var() / variance / 2

    top = optimize.minimize_scalar(lambda sd: -restricted(sd), bounds=(0.1, 50))
    ends = [optimize.brentq(lambda sd: restricted(sd) + top.fun + 1.9207, top.x, far) for far in (0.01, 100)]
    assert fit.interval("sd(g)") == pytest.approx(ends, rel=0.01)


@pytest.mark.parametrize("name", long_except(hunts.SCALES, "normal", "gamma", "weibull"))
def test_small_samples_are_covered(name):
    """The long run in the benchmarks holds each family to 92 to 98%. This fails by chance once in a thousand."""
    repeats = 12 if name == "laplace" else 50  # each of its profile's points is a sequence of climbs
    for share, count in hunts.coverage(name, repeats).values():
        assert count > 0.9 * repeats
        assert share * count >= stats.binom.ppf(0.001, count, 0.94)


def constrained_profile(log_likelihood, slope, intercepts):
    found = optimize.minimize_scalar(lambda a: -log_likelihood(a, slope), bounds=intercepts, options={"xatol": 1e-12})
    return -found.fun


X = np.arange(5.0)
EDGES = {
    "log link": ("binomial", "log", [3, 6, 12, 17, 20], lambda b: (-9, -4 * b)),
    "identity link": ("poisson", "identity", [0, 1, 4, 9, 14], lambda b: (0, 9)),
    "an edge that only the profile meets": ("poisson", "identity", [0, 4, 3, 3, 4], lambda b: (max(0, -4 * b), 9)),
    "a density with no check of its own": ("negative_binomial", "identity", [0, 1, 4, 9, 14], lambda b: (0, 9)),
}


@pytest.mark.filterwarnings("ignore:The maximum is at a kink:pmlik.PmlikWarning")
@pytest.mark.parametrize("case", EDGES)
def test_a_profile_along_the_edge_of_a_links_range(case):
    family, link, y, intercepts = EDGES[case]
    options = {"binomial": {"trials": 20}, "negative_binomial": {"fixed": {"alpha": 5}}}.get(family, {})
    fit = pmlik.regression("y ~ x", {"x": X, "y": y}, family, link=link, **options).find_MLE()
    dist = {
        "binomial": lambda eta: stats.binom(20, np.exp(eta)),
        "poisson": stats.poisson,
        "negative_binomial": lambda mu: cases.negative_binomial(mu, 5),
    }[family]
    for end in fit.interval("x"):
        height = constrained_profile(lambda a, b: dist(a + b * X).logpmf(y).sum(), end, intercepts(end))
        assert 2 * (fit.log_likelihood - height) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=2e-3)
