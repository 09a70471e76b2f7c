"""Default priors are weak on awkward data, and stay as they are on ordinary data."""

import numpy as np
import pytest
from scipy import special

import pmlik
from pmlik.inference import integration
from tests import cases, hunts

MOST_SHIFT = 0.35  # standard errors
pytestmark = pytest.mark.filterwarnings("ignore:The maximum is at a kink:pmlik.PmlikWarning")


def is_hardly_known(model, mle):
    """Within a factor of two, the MAP and the posterior's median are an error apart under any prior."""
    logs = [name for name, prior in model.priors.items() if prior.name == "LogNormal"]
    return bool((mle.se[logs] / mle.params[logs] > 0.6).any())


def kinds_for(name, link):
    """Every kind under the usual link, and the two that bend the others most. The skew-normal's tails take seconds."""
    kinds = hunts.AWKWARD if link == hunts.links(name)[0] else ["outlying", "steep"]
    return [kind for kind in kinds if name != "skew_normal" or kind not in ("censored", "truncated")]


def links_of(name):
    usual = hunts.links(name)[:1] if name in ("normal", "bernoulli", "poisson", "gamma", "weibull", "beta") else []
    return [pytest.param(name, link, marks=() if link in usual else pytest.mark.long) for link in hunts.links(name)]


@pytest.mark.parametrize(("name", "link"), [case for name in hunts.DRAWS for case in links_of(name)])
def test_every_family_and_link_on_awkward_data(name, link):
    shifts = {}
    for kind in kinds_for(name, link):
        model = hunts.awkward(name, link, kind, seed=1)
        mle = model and hunts.interior_mle(model)
        if mle and not is_hardly_known(model, mle):
            errors = mle.se.fillna(hunts.profile_errors(mle))
            shifts[kind] = (abs(model.find_MAP().params - mle.params) / errors).max()
    assert shifts
    assert max(shifts.values()) < MOST_SHIFT, shifts


@pytest.mark.parametrize("n", [30, 100])
def test_every_family_on_one_small_sample(n):
    shifts = {}
    for name in cases.CASES:
        model = cases.iid(name, n)
        mle = hunts.interior_mle(model)
        if mle and not is_hardly_known(model, mle) and model.source.data.rows.informative >= 30:
            shifts[name] = (abs(model.find_MAP().params - mle.params) / mle.se).fillna(0).max()
    assert len(shifts) > 15
    assert max(shifts.values()) < MOST_SHIFT, shifts


def test_large_group_sds():
    rng, g = np.random.default_rng(0), np.arange(800) // 20
    rows = {"g": g, "y": rng.poisson(np.exp(2 + 5 * rng.normal(size=40)[g]))}
    model = pmlik.regression("y ~ (1|g)", rows, "poisson")
    mle = model.find_MLE()
    assert (abs(model.find_MAP().params - mle.params) / mle.se).max() < MOST_SHIFT


def test_a_strong_correlation():
    y = np.random.default_rng(0).multivariate_normal([0, 0, 0], 0.03 * np.eye(3) + 0.97, 30)
    mle, mode = (find(pmlik.iid(y, "mv_normal")) for find in (pmlik.Model.find_MLE, pmlik.Model.find_MAP))
    assert (abs(mode.params - mle.params) / mle.se).max() < MOST_SHIFT


def test_the_posterior_follows_heavily_censored_data():
    life = np.random.default_rng(3).lognormal(10, 1.5, 2000)
    model = pmlik.iid(np.minimum(life, 1000), "lognormal", event=life < 1000)
    flat = model.with_priors("flat").sample(20_000, random_seed=0)["posterior"]["mu"].values
    assert float(model.sample(20_000, random_seed=0)["posterior"]["mu"].mean()) == pytest.approx(
        flat.mean(), abs=0.25 * flat.std()
    )


def test_a_prior_holds_at_most_one_event_and_has_the_mle_within_reach():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 400)
    y = rng.random(400) < special.expit(x - 3)
    model = pmlik.regression("y ~ x", {"x": x, "y": y}, "bernoulli")
    mle, sd = model.find_MLE(), model.priors["x"].arguments["sigma"]
    needed = max(mle.se["x"] * np.sqrt(y.sum()), mle.params["x"] / 1.5)
    assert needed <= sd < 1.1 * needed
    assert model.priors["x"].arguments["mu"] == 0


def test_ordinary_and_separated_data_keep_the_priors_from_their_moments():
    y = cases.sample("normal")
    assert pmlik.iid(y, "normal").priors["mu"].arguments == pytest.approx({"mu": y.mean(), "sigma": 2.5 * y.std()})
    x = np.arange(10.0)
    separated = pmlik.regression("y ~ x", {"x": x, "y": x > 4}, "bernoulli")
    assert separated.priors["x"].arguments["sigma"] == pytest.approx(2.5 / x.std())


def test_other_data_keeps_the_widened_priors():
    model = hunts.awkward("bernoulli", "logit", "skewed", seed=0)
    other = model.with_data(hunts.awkward("bernoulli", "logit", "steep", seed=0).source.data.frame)
    assert repr(other.priors) == repr(model.priors)


def test_the_mle_is_found_once_and_only_if_a_default_needs_it(monkeypatch):
    searched, search = [], integration.find_modes
    monkeypatch.setattr(integration, "find_modes", lambda *given: searched.append(given) or search(*given))
    model = cases.iid("gamma")
    model.with_priors(alpha="HalfNormal(9)", beta="HalfNormal(9)").sample(random_seed=0)
    assert searched == []
    model.find_MLE(), model.priors, model.with_priors(alpha="HalfNormal(9)").sample(random_seed=0), model.find_MLE()
    assert len(searched) == 1


@pytest.mark.parametrize("name", ["gamma", "student_t", "ordered_logistic"])
def test_starting_from_the_mle_changes_no_map(name):
    model = cases.regression(name)
    searched = model.with_priors(model.priors).find_MAP(initvals={"x": 0})
    assert model.find_MAP().params.to_numpy() == pytest.approx(searched.params.to_numpy(), rel=1e-8)
    assert model.find_MAP().se.to_numpy() == pytest.approx(searched.se.to_numpy(), rel=1e-6)
