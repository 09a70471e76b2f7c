"""Searches that are sized to the problem, and claims that follow from arguments and data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pmlik

SCORES = stats.norm.ppf((np.arange(100) + 0.5) / 100)


@pytest.mark.parametrize("family", ["student_t", "cauchy"])
@pytest.mark.parametrize(("p", "n", "share"), [(1, 60, 0.35), (5, 300, 0.3), (25, 600, 0.2), (3, 30_000, 0.25)])
def test_a_cluster_of_outliers_with_leverage(family, p, n, share):
    rng, bad = np.random.default_rng(p), int(share * n)
    x = rng.normal(size=(n, p))
    y = x.sum(axis=1) + 0.05 * rng.normal(size=n)
    x[-bad:], y[-bad:] = rng.normal(3, 0.5, (bad, p)), rng.normal(-8, 0.5, bad)
    frame = pd.DataFrame(x).add_prefix("x")
    model = pmlik.regression(f"y ~ {' + '.join(frame)}", frame.assign(y=y), family)
    for fit in (model.find_MLE(), model.find_MAP()):
        assert fit.params[frame.columns].to_numpy() == pytest.approx(1, abs=0.06)


PARTS = {
    "one distribution": lambda: pm.NormalMixture.dist([0.05, 0.9, 0.05], [0.45, 0, -3], sigma=[1e-4, 2, 1e-4]),
    "a list": lambda: pm.Mixture.dist([0.05, 0.95], [pm.Normal.dist(0.45, 1e-4), pm.StudentT.dist(3, sigma=2)]),
}


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("parts", PARTS)
def test_a_narrow_part_of_a_prior(parts, wrapped):
    model = pmlik.iid(0.2 + SCORES, "normal", fixed={"sigma": 1}, priors={"mu": PARTS[parts]()})
    fit = (pmlik.wrap(model.pymc) if wrapped else model).find_MAP()
    assert fit.params["mu"] == pytest.approx(0.45, abs=1e-4)
    assert fit.runners_up["mu"].iloc[0] == pytest.approx(0.2, abs=0.01)


def test_each_coefficient_finds_its_own_part():
    """The columns are orthogonal, so each coefficient's choice of spike or slab stands alone."""
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 6)))[0] * 10
    slopes, prior = np.array([0.1, 0.9, -0.2, 0.25, -1.5, 0.6]), pm.NormalMixture.dist([0.5, 0.5], 0, sigma=[1e-3, 2])
    frame = pd.DataFrame(x).add_prefix("x")
    options = {"fixed": {"sigma": 1}, "priors": dict.fromkeys(frame, prior)}
    fit = pmlik.regression(f"y ~ 0 + {' + '.join(frame)}", frame.assign(y=x @ slopes), **options).find_MAP()
    in_slab = 100 * slopes**2 / 2 > np.log(2 / 1e-3)
    assert fit.params.to_numpy() == pytest.approx(slopes * in_slab, abs=0.01)


@pytest.mark.parametrize("prior", ["Gamma(0.5, 1)", "Weibull(0.7, 2)", "Beta(0.5, 2)"])
def test_a_prior_with_an_infinite_density(prior):
    model = pmlik.iid(0.5 + SCORES, "normal", fixed={"sigma": 1}, priors={"mu": prior})
    with pytest.warns(pmlik.PmlikWarning, match="not the supremum.*prior's own density is infinite"):
        assert not model.find_MAP().validity.only_maximum
    assert model.with_priors(mu="Gamma(1.5, 1)").find_MAP().validity.only_maximum


@pytest.mark.parametrize("family", ["normal", "logistic", "lognormal"])
def test_a_mixture_does_not_collapse_onto_ties(family):
    model = pmlik.mixture(np.r_[5 + SCORES, [20.0] * 12], family, 2)
    for find in (model.find_MAP, model.sample):
        with pytest.raises(pmlik.FitError, match=r"tied values.*fix s|rises without limit as s"):
            find()


@pytest.mark.filterwarnings("ignore:The MLE is a limit:pmlik.PmlikWarning")
@pytest.mark.parametrize(("groups", "seed"), [(8, 16), (5, 3), (20, 2)])
def test_a_maximum_is_not_its_own_rival(groups, seed):
    rng, s = np.random.default_rng(seed), np.arange(6 * groups) // 6
    x, u = rng.normal(size=len(s)), rng.normal(size=groups)[s]
    fit = pmlik.regression("y ~ x + (x|s)", {"x": x, "s": s, "y": u + u * x / 2 + rng.normal(size=len(s))}).find_MLE()
    assert fit.runners_up.empty


def test_a_correlation_that_hardly_matters_still_has_a_maximum():
    rng, s, x = np.random.default_rng(16), np.arange(100) // 10, np.arange(100.0) % 10
    u = rng.normal(size=10)[s]
    model = pmlik.regression(
        "y ~ x + (x|s)", {"x": x, "s": s, "y": 10 * x + (20 + 5 * x) * u + 25 * rng.normal(size=100)}
    )
    fit = model.find_MLE()
    nearby = fit.params.to_dict() | {"corr(s)[Intercept, x]": [0.9, 0.98, 0.999]}
    assert (model.log_likelihood(nearby) < fit.log_likelihood).all()
