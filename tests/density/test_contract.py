"""Every kind of `Target`, under each power and Jacobian."""

from dataclasses import replace
from functools import cache

import numpy as np
import pymc as pm
import pytest

import pmlik
from pmlik.density.marginal import MAXIMUM, expand, with_rule
from pmlik.inference.intervals.penalty import Penalised
from tests import cases
from tests.contracts import assert_is_a_target

Y = cases.sample("normal")[:60]


def hierarchy():
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2), shape=6)
        pm.StudentT("y", nu=9, mu=effects[np.arange(60) % 6], sigma=pm.HalfNormal("sigma", 3), observed=Y)
    return model


CROSSED = {"Intercept": "Normal(0, 2)", "x": "Uniform(0, 3)", "corr(site)": "LKJCorr(eta=2)"}
CROSSED |= dict.fromkeys(["sd(site)", "sd(g)"], "HalfNormal(1)")
MODELS = {
    "rows": lambda: cases.regression("gamma"),
    "rows in a box": lambda: cases.regression("normal", priors={"x": "Uniform(0, 3)", "g": "HalfNormal(1)"}),
    "rows with kinks": lambda: cases.regression("laplace", priors={"x": "Laplace(0, 1)"}),
    "rows with a moving support": lambda: cases.iid("gev"),
    "mixture": lambda: pmlik.mixture(Y, "normal", 2),
    "many scalars": lambda: pmlik.mixture(cases.sample("mv_normal"), "mv_normal", 2),
    "groups": lambda: cases.regression("poisson", "y ~ x + (1|site)"),
    "crossed groups": lambda: cases.regression("bernoulli", "y ~ x + (x|site) + (1|g)", priors=CROSSED),
    "graph": lambda: pmlik.wrap(hierarchy()),
    "graph with kinks": lambda: pmlik.wrap(cases.regression("laplace", priors={"x": "Laplace(0, 1)"}).pymc),
    "graph with latent variables": lambda: pmlik.wrap(hierarchy(), latent=["effects"]),
}
HIERARCHIES = ["groups", "crossed groups", "graph with latent variables"]


@cache
def posterior_of(name):
    return MODELS[name]().source.posterior


@pytest.fixture(params=[(power, jacobian) for power in (0, 0.4, 1) for jacobian in (False, True)], ids=str)
def settings(request):
    return dict(zip(("power", "jacobian"), request.param, strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_a_posterior(name, settings):
    assert_is_a_target(replace(posterior_of(name), **settings))


@pytest.mark.parametrize("name", HIERARCHIES)
def test_the_joint_mode(name, settings):
    assert_is_a_target(replace(with_rule(posterior_of(name), MAXIMUM), **settings))


@pytest.mark.parametrize("name", HIERARCHIES)
def test_a_joint_density(name, settings):
    posterior = replace(posterior_of(name), **settings)
    assert_is_a_target(expand(posterior, posterior.start).target)


def test_a_penalised_target(settings):
    posterior = replace(posterior_of("rows"), **settings)
    assert_is_a_target(Penalised(posterior, lambda points: np.tanh(points[:, 0]) * points[:, 1], 0.3))


@pytest.mark.parametrize("name", MODELS)
def test_the_power_is_on_the_likelihood_alone(name):
    posterior = posterior_of(name)
    for target in (lambda each: each, lambda each: expand(each, posterior.start).target):
        points = target(posterior).start[None] + 0.01
        none, some, whole = (target(replace(posterior, power=power)).value(points)[0] for power in (0, 0.4, 1))
        assert whole < none - 10
        assert some == pytest.approx(none + 0.4 * (whole - none), rel=1e-12)


def test_the_jacobian_of_a_log_is_the_log():
    posterior = pmlik.iid(Y, "normal").source.posterior
    points = np.array([[3.0, 0.7], [1.0, -2.0]])
    assert replace(posterior, jacobian=True).value(points) - posterior.value(points) == pytest.approx(points[:, 1])


def test_a_misspelt_setting_is_refused():
    with pytest.raises(TypeError, match="jacobain"):
        replace(posterior_of("rows"), jacobain=True)
