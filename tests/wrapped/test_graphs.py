"""A graph means what it means to PyMC."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from scipy import optimize, sparse, stats

import pmlik
from pmlik.algebra import operations
from pmlik.inference.sampling import nuts
from tests.contracts import assert_is_pymcs_density

RNG = np.random.default_rng(0)
X, NOISE = np.linspace(-2, 3, 24), RNG.normal(size=24)
MATRIX = sparse.random_array((24, 24), density=0.2, rng=RNG).tocsr()


def curve(mean, y):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("a", 0.5, 5)), 0.3, observed=y)
    return pmlik.wrap(model)


def looped(a):
    return pytensor.scan(lambda x, last, a: a * last + x, X, pt.zeros((), dtype="float64"), a, return_updates=False)


# Each mean, in PyTensor and in NumPy.
MEANS = {
    "a clipped saturation": (
        lambda a: pt.switch(-pt.expm1(-a * X) > 0, -pt.expm1(-a * X), 0),
        lambda a: np.maximum(1 - np.exp(-a * X), 0),
    ),
    "a cast": (lambda a: a * pt.cast(pt.maximum(a * X, 0), "bool"), lambda a: a * (a * X > 0)),
    "added truths": (lambda a: pt.add(a * X > 0, a * X > 1, a), lambda a: a + (a * X > 0) + 1.0 * (a * X > 1)),
    "ifelse": (lambda a: pytensor.ifelse(a > 0, a * X, a + X), lambda a: a * X if a > 0 else a + X),
    "sparse": (
        lambda a: pytensor.sparse.structured_dot(sparse.csr_matrix(MATRIX), (a * X)[:, None])[:, 0],
        lambda a: MATRIX @ (a * X),
    ),
    "scan": (looped, lambda a: np.tril(a ** np.abs(np.subtract.outer(range(24), range(24)))) @ X),
}


@pytest.mark.parametrize("name", MEANS)
def test_the_likelihood_is_the_graphs(name):
    graph, plain = MEANS[name]
    y = plain(0.7) + 0.3 * NOISE
    model = curve(graph, y)
    for a in (-0.4, 0.7):
        assert model.log_likelihood({"a": a}) == pytest.approx(stats.norm.logpdf(y, plain(a), 0.3).sum())
    if name != "added truths":  # which has steps
        best = optimize.minimize_scalar(
            lambda a: ((y - plain(a)) ** 2).sum(), bounds=(0.1, 1.5), options={"xatol": 1e-9}
        )
        assert model.find_MLE().params["a"] == pytest.approx(best.x, rel=1e-4)


def test_where_our_algebra_is_wrong_pytensor_takes_over(monkeypatch):
    monkeypatch.setitem(operations._FUNCTIONS, "sinh", np.tanh)
    found = curve(lambda a: pt.sinh(a * X), NOISE).log_likelihood({"a": 0.7})
    assert found == pytest.approx(stats.norm.logpdf(NOISE, np.sinh(0.7 * X), 0.3).sum())


def test_a_hill_curve_with_a_control():
    def hill(dose, half, power):
        return 1 / (1 + (dose / half) ** power)

    dose = np.repeat([0, 0.5, 1, 2, 4, 8], 4)
    y = hill(dose, 1.5, 0.8) + 0.03 * NOISE
    with pm.Model() as model:
        pm.Normal("y", hill(dose, pm.LogNormal("half"), pm.HalfNormal("power", 3)), 0.03, observed=y)
    assert pmlik.wrap(model).find_MLE().params.to_numpy() == pytest.approx(
        optimize.curve_fit(hill, dose, y)[0], rel=1e-4
    )


def test_a_symbolic_initial_value_is_evaluated_and_left_in_place():
    with pm.Model() as model:
        low = pm.Normal("low", -5, 1)
        pm.Uniform("y", low, pm.Normal("high", 0, 5, initval=pm.Data("top", 6.0) + 1), observed=X)
    assert_is_pymcs_density(pmlik.wrap(model))
    assert isinstance(model.rvs_to_initial_values[model["high"]], pt.TensorVariable)


def test_a_minibatch_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(X, batch_size=5), total_size=len(X))
    with pytest.raises(pmlik.InputError, match="all of the data"):
        pmlik.wrap(model)


@pytest.mark.parametrize(
    ("observe", "n"),
    [
        (lambda s: pm.GaussianRandomWalk("y", sigma=s, init_dist=pm.Normal.dist(), observed=X), 24),
        (lambda s: pm.MvNormal("y", np.zeros(24), s * np.eye(24), observed=X), 24),
        (lambda s: pm.MvNormal("y", np.zeros(2), s * np.eye(2), observed=X.reshape(12, 2)), 12),
    ],
)
def test_n_counts_inside_a_joint_density(observe, n):
    with pm.Model() as model:
        observe(pm.HalfNormal("s"))
    assert pmlik.wrap(model).n == n


@pytest.mark.parametrize("observed", ["plain", "data", "dims"])
def test_other_rows_are_predicted_however_the_response_was_given(observed):
    dims, y = "row" if observed == "dims" else None, 2 * X + NOISE
    with pm.Model(coords={"row": range(24)}) as model:
        mean = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * pm.Data("x", X, dims=dims)
        pm.Normal("y", mean, 1, observed=pm.Data("seen", y) if observed == "data" else y, dims=dims)
    wrapped, new = pmlik.wrap(model), np.array([0.0, 9, 4])
    found = wrapped.predict(wrapped.find_MLE(), {"x": new}, kind="response")
    assert found["mean"].to_numpy() == pytest.approx(np.polyval(np.polyfit(X, y, 1), new))
    assert found["high"][0] - found["low"][0] == pytest.approx(4, rel=0.08)


def test_other_rows_of_a_censored_response():
    with pm.Model() as model:
        latent = pm.Normal.dist(pm.Normal("b", 0, 10) * pm.Data("x", X), 1)
        pm.Censored("y", latent, None, 3, observed=np.minimum(2 * X + NOISE, 3))
    wrapped = pmlik.wrap(model)
    found = wrapped.predict(wrapped.find_MLE(), {"x": [0, 50]}, kind="response")
    assert found["high"].tolist() == pytest.approx([1.96, 3], abs=0.15)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_a_washout_adds_whole_rows_where_values_are_imputed():
    y = 2 * X + NOISE
    with pm.Model() as model:
        x = pm.Normal("x", 0, 2, observed=np.where(np.arange(24) == 15, np.nan, X))
        pm.Normal("y", pm.Normal("b", 0, 1) * x, 1, observed=np.where(np.arange(24) == 2, np.nan, y))
    found = (
        pmlik.wrap(model).washout(sizes=[10, 24], shuffle=False, random_seed=0).data["mean"].sel(n=10, parameter="b")
    )
    first = np.delete(np.arange(10), 2)
    assert found.item() == pytest.approx(X[first] @ y[first] / (X[first] @ X[first] + 1), abs=0.02)


def test_a_failure_of_nuts_holds_no_backtrace(monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "1")
    monkeypatch.setattr(nuts.Frame, "points", lambda self, z: np.nan * z)
    with pytest.raises(pmlik.FitError, match="NUTS could not run") as failure:
        pmlik.iid(X, "normal").sample(method="nuts", random_seed=0)
    assert "backtrace" not in str(failure.value).lower() and len(str(failure.value)) < 400
