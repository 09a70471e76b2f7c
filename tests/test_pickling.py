"""Models and results cross to other processes, before and after they have been used."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pymc as pm
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import pmlik
from tests import cases
from tests.lengths import long_except

Y = cases.sample("normal")[:60]


def wrapped(**options):
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mu", 0, 5), 1, shape=6)
        centres, sigma = effects[np.arange(60) % 6], pm.HalfNormal("sigma", 3)
        pm.CustomDist(
            "y", centres, sigma, dist=lambda mu, sigma, size: pm.Normal.dist(mu, sigma, size=size), observed=Y
        )
    return pmlik.wrap(model, **options)


def own_family():
    return pmlik.Family("own", {"mu": "real"}, logp=lambda y, mu: pm.logp(pm.Logistic.dist(mu, 1), y), location="mu")


MODELS = {
    "iid": lambda: cases.iid("gev"),
    "censored": lambda: cases.iid("weibull", interval=cases.intervals("weibull")),
    "transforms": lambda: cases.regression("bernoulli", "y ~ bs(x, df=4) + g", link="probit"),
    "regression form": lambda: cases.regression("gamma", formulas={"alpha": "~ x"}),
    "groups": lambda: cases.regression("poisson", "y ~ x + (1|site)"),
    "mixture": lambda: pmlik.mixture(np.r_[Y, Y + 15], "normal", 2),
    "PyMC prior": lambda: pmlik.iid(Y, "normal", priors={"mu": pm.NormalMixture.dist([0.5, 0.5], [0, 3], sigma=2)}),
    "own family": lambda: pmlik.regression("y ~ 1", {"y": Y}, own_family()),
    "wrapped": wrapped,
    "wrapped with latent variables": lambda: wrapped(latent=["effects"]),
}


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_and_its_estimate(name):
    model = MODELS[name]()
    fresh, fit = copied(model), model.find_MAP()
    label, used, copied_fit = fit.params.index[0], *copied((model, fit))
    for other in (fresh, used):
        assert repr(other) == repr(model)
        assert_series_equal(other.find_MAP().params, fit.params)
    assert copied_fit.checks == fit.checks
    assert copied_fit.interval(label) == pytest.approx(fit.interval(label))
    assert_frame_equal(copied(fit).derived, fit.derived)


@pytest.mark.parametrize("name", long_except(["censored", "groups", "wrapped"], "censored"))
def test_the_other_results(name):
    model = MODELS[name]()
    comparison, influence = model.compare(random_seed=0), model.influence(random_seed=0)
    washout = model.washout(sizes=[10], orderings=1, random_seed=0)
    assert copied(comparison).posterior.tree().equals(comparison.posterior.tree())
    for result in (comparison, influence, washout, washout, comparison.summary()):  # the second washout has been used
        assert repr(copied(result)) == repr(result)
    assert copied(washout).estimates.equals(washout.estimates)


def test_a_failure_keeps_its_cause():
    with pytest.raises(pmlik.FitError) as raised:
        pmlik.iid([2.0, 2, 2], "normal").find_MLE()
    assert (str(copied(raised.value)), copied(raised.value).cause) == (str(raised.value), "unbounded")


@pytest.mark.long
def test_a_pool_of_processes():
    models = [MODELS[name]() for name in ("transforms", "own family", "wrapped")]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for model, fit in zip(models, pool.map(pmlik.Model.find_MAP, models), strict=True):
            assert_frame_equal(fit.summary(), model.find_MAP().summary())
        options = {"sizes": [100], "orderings": 2, "random_seed": 0}
        assert models[0].washout(executor=pool, **options).data.equals(models[0].washout(**options).data)
