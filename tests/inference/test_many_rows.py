"""A posterior of many rows is sampled from a cubic, where that is measured to be accurate and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pmlik
from pmlik.density.rows.expanded import cubic_of, on_cubic
from pmlik.density.rows.likelihood import RowLikelihood

ROWS = 60_000
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(ROWS, 4))).add_prefix("x")
ETA = 0.3 + FRAME.to_numpy() @ [0.5, -0.3, 0.2, 0]
FRAME = FRAME.assign(
    hit=RNG.random(ROWS) < special.expit(ETA),
    count=RNG.negative_binomial(3, 3 / (3 + np.exp(ETA))),
    life=np.exp(ETA) * RNG.weibull(1.5, ROWS),
    seen=RNG.random(ROWS) < 0.8,
    grade=np.digitize(ETA + RNG.logistic(size=ROWS), [-1, 1]),
)
TERMS = "x0 + x1 + x2 + x3"
MODELS = {
    "logistic": lambda: pmlik.regression(f"hit ~ {TERMS}", FRAME, "bernoulli"),
    "negative binomial": lambda: pmlik.regression(f"count ~ {TERMS}", FRAME, "negative_binomial"),
    "censored, with a second formula": lambda: pmlik.regression(
        f"life ~ {TERMS}", FRAME, "weibull", event="seen", formulas={"alpha": "~ x0"}
    ),
    "categorical": lambda: pmlik.regression("grade ~ x0 + x1", FRAME, "categorical"),
    "under a bounded prior": lambda: pmlik.regression(
        f"hit ~ {TERMS}", FRAME, "bernoulli", priors={"x0": "Uniform(0, 1)"}
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_stated_error_is_that_of_the_draws(name):
    model = MODELS[name]()
    tree, posterior = model.sample(random_seed=0), model._workings.posterior
    points = model.source.points_of(tree["posterior"].to_dataset())[0][::40]
    errors = posterior.value(points) - tree["sample_stats"]["lp"].values.ravel()[::40]
    assert tree.attrs["likelihood"] == "cubic" and tree.attrs["cubic_error"] < 0.2 / np.sqrt(4000)
    assert np.abs(errors).max() < 0.02 and errors.std() < 3 * tree.attrs["cubic_error"]


def test_its_derivatives_are_the_rows_and_far_points_are_exact():
    workings = MODELS["negative binomial"]()._workings
    exact, mode = workings.posterior, workings.modes.best
    quick = on_cubic(exact, mode.point, mode.basis, 4000)
    near, far = (mode.point + sds * mode.basis.sum(axis=1) for sds in (1, cubic_of(quick).radius))
    for ours, theirs in zip(quick.curvature(near, mode.basis), exact.curvature(near, mode.basis), strict=True):
        assert ours == pytest.approx(theirs, abs=2e-3)
    assert quick.value(far[None]) == exact.value(far[None])


def with_level(members, hits):
    return FRAME.assign(level=np.arange(ROWS) < members, hit=np.r_[np.arange(members) < hits, FRAME["hit"][members:]])


AWKWARD = {
    "a rare level": lambda: (with_level(12, 3), " + level"),
    "a large level with few events": lambda: (with_level(10_000, 4), " + level"),
    "separation": lambda: (with_level(300, 0), " + level"),
    "a far row": lambda: (FRAME.assign(x3=np.r_[3000, FRAME["x3"][1:]]), ""),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_rows_are_read_for_every_draw(name):
    frame, more = AWKWARD[name]()
    workings = pmlik.regression(f"hit ~ {TERMS}{more}", frame, "bernoulli")._workings
    posterior, mode = workings.posterior, workings.modes.best
    assert on_cubic(posterior, mode.point, mode.basis, draws=1) is posterior


def test_more_draws_need_a_smaller_error():
    workings = MODELS["logistic"]()._workings
    posterior, mode = workings.posterior, workings.modes.best
    assert cubic_of(on_cubic(posterior, mode.point, mode.basis, 4000))
    assert on_cubic(posterior, mode.point, mode.basis, 10**9) is posterior


def test_influence_and_a_claim_read_the_rows_for_few_points(monkeypatch):
    model, scored, value = MODELS["logistic"]().with_priors(x3="Normal(0, 0.01)"), [], RowLikelihood.value
    mle = model.find_MLE()
    monkeypatch.setattr(
        RowLikelihood, "value", lambda self, at, smoothing: scored.append(len(at)) or value(self, at, smoothing)
    )
    precision = mle.se["x3"] ** -2 + 1e4
    mean = mle.params["x3"] / mle.se["x3"] ** 2 / precision
    row = model.influence(0).table.loc["x3"]
    assert row["shift"] == pytest.approx((mean - mle.params["x3"]) * precision**0.5, abs=4 * row["shift_mcse"])
    stated = model.robustness("x3 < 0.01", vary=[], random_seed=0).table.loc["stated"]
    assert stated["probability"] == pytest.approx(stats.norm.cdf(0.01, mean, precision**-0.5), abs=4 * stated["mcse"])
    assert sum(scored) < 1000
