"""A posterior is refused where it is improper within reach, and is called verified only where it was."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pmlik
from pmlik.inference.sampling import nuts
from tests import cases

RNG = np.random.default_rng(0)
SCORES = stats.norm.ppf((np.arange(12) + 0.5) / 12)
X = RNG.integers(1, 8, 120).astype(float)
CHANGE = np.where(RNG.random(120) < 0.6, 0, RNG.normal(0, 2, 120))
STATED = {"nu": "Gamma(2, 0.1)", "sigma": "HalfNormal(3)"}

TIED = {
    "ratings": lambda **o: pmlik.iid(RNG.normal(3, 0.7, 150).round(), "student_t", **o),
    "in each level": lambda **o: pmlik.regression("y ~ g", {"g": X.astype(str), "y": X**2 + CHANGE}, "student_t", **o),
    "on a line": lambda **o: pmlik.regression(
        "y ~ x", {"x": X + CHANGE[::-1], "y": X + CHANGE[::-1] + CHANGE}, "student_t", **o
    ),
    "by weight": lambda **o: pmlik.iid([1, 2, 3, 4, 5], "student_t", weights=[4, 20, 50, 20, 6], **o),
}


@pytest.fixture
def without_nuts(monkeypatch):
    monkeypatch.setattr(nuts, "sample", lambda *_: pytest.fail("a refusal must not wait for a sampler"))


@pytest.mark.parametrize("ties", TIED)
def test_ties_under_a_stated_prior_are_refused(ties, without_nuts):
    with pytest.raises(pmlik.FitError, match=r"values tie.*Truncate the prior for nu above \d"):
        TIED[ties](priors=STATED).sample()


def test_the_default_and_the_remedy_keep_nu_out_of_the_improper_range():
    model = TIED["by weight"]()
    assert model.priors["nu"].support[0] == pytest.approx(2 * 50 / 50)
    mended = model.with_priors(nu=pm.Truncated.dist(pm.Gamma.dist(2, 0.1), lower=2))
    for each in (model, mended):
        assert each.sample(random_seed=0).attrs["propriety"] == "verified"
    assert cases.iid("student_t").priors["nu"].support[0] == 0


def test_a_few_ties_are_out_of_reach():
    tree = pmlik.iid(cases.sample("student_t").round(1), "student_t", priors=STATED).sample(random_seed=0)
    assert tree.attrs["propriety"] == "not verified"


NO_POSTERIOR = {
    "equal values": lambda: pmlik.iid([2, 2, 2, 2], "normal"),
    "equal heavy-tailed values": lambda: pmlik.iid([2] * 9, "student_t"),
    "a majority of ties": lambda: pmlik.iid(np.r_[[1.0] * 20, SCORES], "cauchy"),
    "an exact line": lambda: pmlik.regression("y ~ x", {"x": X, "y": 2 * X + 1}, "logistic"),
    "a log link": lambda: pmlik.regression("y ~ 1", {"y": 2 + SCORES}, link="log", priors={"Intercept": "flat"}),
    "a slope under a log link": lambda: pmlik.regression(
        "y ~ g",
        {"g": list("ab") * 6, "y": SCORES + np.tile([9, 1], 6)},
        link="log",
        priors={"g": "flat", "Intercept": "Normal(2, 1)"},
    ),
    "a Weibull's scale": lambda: pmlik.iid(np.exp(SCORES[::3]), "weibull", priors="flat"),
    "a negative binomial's mean": lambda: pmlik.iid([0, 0, 1, 9, 30], "negative_binomial", priors={"mu": "flat"}),
}


@pytest.mark.parametrize("case", NO_POSTERIOR)
def test_an_improper_posterior_is_refused_at_once(case, without_nuts):
    with pytest.raises(pmlik.FitError, match=r"improper|unbounded|values tie"):
        NO_POSTERIOR[case]().sample()


@pytest.mark.parametrize(
    ("build", "propriety"),
    [
        (lambda: cases.regression("bernoulli", priors="flat"), "verified"),
        (lambda: cases.regression("cauchy", priors="flat"), "verified"),
        (lambda: cases.iid("gamma", priors="flat"), "verified"),
        (lambda: cases.iid("weibull"), "verified"),
        (lambda: cases.iid("weibull", priors="flat"), "not verified"),
        (lambda: cases.iid("gev", priors="flat"), "not verified"),
        (lambda: cases.regression("normal", "y ~ 1", link="log", priors="flat"), "not verified"),
    ],
)
def test_what_is_called_verified(build, propriety):
    assert build().sample(random_seed=0).attrs["propriety"] == propriety


@pytest.mark.parametrize("family", ["weibull", "gamma", "gev", "uniform", "von_mises"])
def test_equal_values_leave_a_default_prior_nothing_to_go_by(family, without_nuts):
    with pytest.raises(pmlik.FitError, match="All 4 values tie"):
        pmlik.iid([2, 2, 2, 2], family).sample()


@pytest.mark.parametrize(
    "build",
    [
        lambda: pmlik.iid([2.0], "normal"),
        lambda: pmlik.regression("y ~ a + b + c", dict(zip("abcy", RNG.normal(size=(4, 3)), strict=True))),
    ],
)
def test_as_many_coefficients_as_rows_is_proper_though_it_has_no_mode(build, monkeypatch):
    def reached(*_):
        raise NotImplementedError

    monkeypatch.setattr(nuts, "sample", reached)
    with pytest.raises(NotImplementedError):
        build().sample(draws=100)
