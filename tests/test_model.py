import numpy as np
import pytest
from scipy import stats

import pmlik
from pmlik.density.rows import kernel, prior_units, sums
from tests import cases


def test_a_model_prints_as_its_equations_and_priors():
    model = cases.regression("gamma", "y ~ x + g + (1|site)", priors={"x": "Normal(0, 0.5)"})
    lines = [line.strip() for line in repr(model).splitlines()]
    assert lines[:3] == [
        "Model of 201 observations",
        "y ~ gamma(mu, alpha)",
        "log(mu) = Intercept + b[x]·x + b[g]·g + (1|site)",
    ]
    assert "x ~ Normal(mu=0, sigma=0.5)" in lines


def test_points_broadcast_and_may_leave_the_domain():
    y, mu, sigma = np.array([1.0, 2, 4]), np.array([[0.0], [2]]), np.array([0.5, 1, 3])
    model = pmlik.iid(y, "normal")
    expected = stats.norm.logpdf(y, mu[..., None], sigma[:, None])
    assert model.log_likelihood({"mu": mu, "sigma": sigma}, pointwise=True) == pytest.approx(expected)
    assert model.likelihood({"mu": mu, "sigma": sigma}) == pytest.approx(np.exp(expected.sum(axis=-1)))
    assert model.log_likelihood({"mu": 0, "sigma": -1}) == -np.inf
    assert pmlik.iid([0, 0], "binomial", trials=3).likelihood({"p": [0, 1]}).tolist() == [1, 0]
    with pytest.raises(pmlik.InputError, match="no value for sigma"):
        model.log_likelihood({"mu": 0})


def test_new_data_priors_and_washouts_compile_nothing(monkeypatch):
    model = pmlik.regression("y ~ x0", cases.logistic_rows(300, [1.0]), "bernoulli", priors={"x0": "Normal(0, 1)"})
    model.find_MAP(), model.washout([100, 300], orderings=1, random_seed=0)
    compiled = []
    for module in (kernel, prior_units, sums):
        monkeypatch.setattr(module, "compile_program", compiled.append)
    other = model.with_data(cases.logistic_rows(500, [0.3], seed=1)).with_priors(x0="Normal(1, 2)")
    other.find_MAP(), other.washout([50, 200, 500], orderings=2, random_seed=0)
    assert compiled == []
