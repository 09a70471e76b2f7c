"""Simulated data, and one model of each kind that storage must keep."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmlik
from pmlik.priors.prior import Prior


@pytest.fixture(scope="session")
def frame():
    rng, n = np.random.default_rng(3), 120
    x, g = rng.normal(2, 1.5, n), rng.integers(0, 8, n)
    y = 1 + 0.5 * x + rng.normal(0, 1, 8)[g] + rng.normal(0, 0.7, n)
    life = rng.weibull(1.5, n) * 10
    columns = {
        "x": x,
        "y": y,
        "z": np.where(np.arange(n) % 2, rng.normal(-3, 1, n), rng.normal(3, 1, n)),
        "g": g,
        "kind": rng.choice(["b", "a", "c"], n),
        "grade": pd.Categorical(rng.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True),
        "yes": np.where(rng.random(n) < 1 / (1 + np.exp(2 - x)), "yes", "no"),
        "count": rng.poisson(3, n),
        "tries": rng.integers(12, 20, n),
        "weights": rng.integers(1, 4, n),
        "life": np.minimum(life, 12),
        "failed": life < 12,
        "from": np.floor(life),
        "to": np.where(life < 12, np.floor(life) + 1, np.inf),
    }
    return pd.DataFrame(columns, index=np.arange(n) * 2)


BUILDERS = {
    "iid": lambda d: pmlik.iid(d["life"], "gamma", priors={"alpha": "HalfStudentT(3, 2)"}),
    "prior cut to its domain": lambda d: pmlik.iid(d["y"], "normal", priors={"sigma": "Normal(0, 3)"}),
    "iid with arrays": lambda d: pmlik.iid(d["count"], "binomial", trials=20, weights=d["weights"]),
    "labelled": lambda d: pmlik.iid(d["grade"], "categorical"),
    "truncated": lambda d: pmlik.iid(d["y"], "normal", truncation=(-9, None), fixed={"sigma": 1.5}),
    "multivariate": lambda d: pmlik.iid(d[["x", "y"]], "mv_normal", priors={"corr": "LKJCorr(eta=3)"}),
    "fixed covariance": lambda d: pmlik.iid(d[["x", "y"]], "mv_normal", fixed={"cov": [[2, 1], [1, 2]]}),
    "fixed group sd": lambda d: pmlik.regression("count ~ (1|kind:grade)", d, "poisson", fixed={"sd(kind:grade)": 1}),
    "mixture": lambda d: pmlik.mixture(d["z"], "normal", 2, fixed={"sigma": [1, 1.1]}),
    "flat": lambda d: pmlik.regression("y ~ x + kind", d, priors="flat", fixed={"x": 0.5}),
    "transforms": lambda d: pmlik.regression(
        "log(life) ~ scale(x) * grade + poly(z, 2) + C(kind, contr.sum) + bs(y, df=4, extrapolation='clip')",
        d,
        formulas={"sigma": "~ center(x)"},
    ),
    "probit": lambda d: pmlik.regression("yes ~ x", d, "bernoulli", link="probit", offset="z"),
    "trials": lambda d: pmlik.regression("count ~ x", d, "binomial", trials="tries", weights="weights"),
    "event": lambda d: pmlik.regression("life ~ kind", d, "weibull", event="failed"),
    "interval": lambda d: pmlik.regression("life ~ x", d, "lognormal", interval=("from", "to")),
    "ordered": lambda d: pmlik.regression("grade ~ x", d, "ordered_logistic"),
    "categorical": lambda d: pmlik.regression("kind ~ x", d, "categorical"),
    "groups": lambda d: pmlik.regression("y ~ x + (1 + scale(x)|g)", d),
}


@pytest.fixture(params=BUILDERS)
def model(request, frame):
    return BUILDERS[request.param](frame)


@pytest.fixture
def with_opaque_prior(frame):
    built = pmlik.iid(frame["y"], "normal").source
    prior = Prior("Mixture", opaque=pm.NormalMixture.dist([0.5, 0.5], mu=[0, 3], sigma=1))
    return pmlik.Model(replace(built, stated={"mu": prior}))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"
