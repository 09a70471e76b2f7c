"""Other samplers' posteriors in pmlik, and pmlik's in PyMC's and ArviZ's tools."""

from functools import cache

import arviz as az
import bambi
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest

import pmlik
from pmlik.influence import measures

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"g": np.arange(72) // 8, "x": RNG.normal(3, 1, 72)})
FRAME["y"] = FRAME["x"] * RNG.normal(1, 0.6, 9)[FRAME["g"]] + RNG.normal(size=9)[FRAME["g"]] + RNG.normal(size=72)
FRAME["grade"] = np.digitize(FRAME["y"], [2.5, 3.5])
Y = np.array([2.1, 0.4, 3.0, 1.3, 1.7])


def mean_of(y=Y, prior_sd=1):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, prior_sd)
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("y", mu, 1, observed=y)
    return model


@cache
def by_nutpie():
    return nutpie.sample(nutpie.compile_pymc_model(mean_of()), chains=3, draws=1500, seed=0, progress_bar=False)


def test_a_posterior_in_hand_is_not_sampled_again(monkeypatch):
    fit, model = by_nutpie(), pmlik.wrap(mean_of())
    monkeypatch.setattr(measures, "sample", None)
    table = model.influence(0, fit=fit).table
    assert table["shift"].to_numpy() == pytest.approx((Y.sum() / 6 - Y.mean()) * np.sqrt(6), abs=0.07)
    assert table["weight"].to_dict() == pytest.approx({"mu": 1 / 6, "twice": 1 / 6})
    means = fit["posterior"].to_dataset().mean()
    assert model.compare(fit=fit).table["mean"].to_dict() == pytest.approx(
        {k: means[k].item() for k in ("mu", "twice")}
    )
    assert model.washout([5], fit=fit).data["mean"].sel(parameter="mu").mean() == pytest.approx(means["mu"].item())


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: pmlik.wrap(mean_of(y=Y + 1)), "other data|centred elsewhere"),
        (lambda: pmlik.wrap(mean_of(prior_sd=10)), "centred elsewhere"),
        (lambda: pmlik.iid(Y, "normal"), "no sigma"),
    ],
)
def test_another_models_draws_are_refused(model, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        model().influence(fit=by_nutpie())


def test_a_slightly_different_prior_an_approximation_and_a_positional_posterior_are_refused():
    model = pmlik.iid(Y, "normal", priors={"mu": "Normal(0, 10)"})
    fit = model.sample(random_seed=0)
    with pytest.raises(pmlik.InputError, match="another prior on mu"):
        model.with_priors(mu="Normal(0, 9)").compare(fit=fit)
    with pytest.raises(pmlik.InputError, match="not an approximation"):
        model.compare(fit=model.find_MAP().to_datatree())
    for method in (model.compare, model.influence, model.washout, model.report):
        with pytest.raises(pmlik.InputError, match=r"^.{0,80}fit=\.$"):
            method(fit)


@pytest.mark.long
def test_a_bambi_model_with_its_posterior():
    theirs = bambi.Model("y ~ x + (1|g)", FRAME)
    fit = theirs.fit(draws=4000, chains=2, cores=1, random_seed=0, progressbar=False, target_accept=0.97)
    model, built = pmlik.wrap(theirs), pmlik.regression("y ~ x + (1|g)", FRAME).find_MLE().params
    table = model.compare(fit=fit).table
    assert table.loc["x", "mean"] == pytest.approx(fit["posterior"]["x"].mean().item())
    assert table.loc["Intercept", "mle"] == pytest.approx(built["Intercept"] + built["x"] * FRAME["x"].mean())
    assert table.loc["1|g_sigma", "mle"] == pytest.approx(built["sd(g)"], rel=1e-4)
    effect = next(label for label in table.index if label.startswith("1|g["))
    assert table.loc[effect, "mean"] == pytest.approx(fit["posterior"]["1|g"][..., 0].mean().item())
    assert abs(model.influence(0, fit=fit).table.loc["x", "shift"]) < 0.05
    with pytest.raises(pmlik.InputError, match="Bambi model itself"):
        pmlik.wrap(theirs.backend.model).influence(fit=fit)


BUILT = {
    "slopes": lambda: pmlik.regression("y ~ x + (1 + x|g)", FRAME),
    "covariance": lambda: pmlik.iid(FRAME[["x", "y"]], "mv_normal"),
    "mixture": lambda: pmlik.mixture(FRAME["x"] + 6 * (FRAME["g"] > 3), "normal", 2),
    "ordinal": lambda: pmlik.regression("grade ~ x", FRAME, "ordered_logistic"),
}


@pytest.mark.parametrize("name", BUILT)
def test_pymc_reads_our_posterior_and_we_read_it_back(name):
    model = BUILT[name]()
    fit, exported, quick = model.sample(random_seed=0), model.pymc, {"mode": "FAST_COMPILE"}
    few = fit.isel(draw=slice(5))
    theirs = pm.compute_log_likelihood(
        few.drop_nodes("log_likelihood"), model=exported, progressbar=False, compile_kwargs=quick
    )
    [response] = fit["log_likelihood"].data_vars
    assert theirs["log_likelihood"][response].values == pytest.approx(few["log_likelihood"][response].values)
    assert np.isfinite(pm.do(exported, {}).compile_logp(**quick)(exported.initial_point()))
    for name, values in model.compare(fit=fit).posterior.tree()["posterior"].data_vars.items():
        assert values.values == pytest.approx(fit["posterior"][name].values)


@pytest.mark.long
@pytest.mark.parametrize("name", ["slopes", "ordinal"])
def test_the_round_trip_keeps_the_answers_and_the_marks(name):
    model = BUILT[name]()
    again, expected = pmlik.wrap(model.pymc), model.find_MAP().params
    assert again.find_MAP().params[expected.index].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4)
    assert {name for name, term in again.source.posterior.top_level.items() if term.default} == set(model.priors)


def test_a_default_prior_has_no_conflict_after_the_round_trip():
    table = pmlik.wrap(BUILT["ordinal"]().pymc).influence(0).table
    assert table["conflict_p"].isna().all() and table["note"].str.contains("default prior").all()


def test_predictive_groups_share_their_draws():
    model = pmlik.regression("y ~ x", FRAME)
    tree = model.predictive(model.sample(random_seed=0), draws=200, prior=True, random_seed=0)
    assert az.loo_pit(tree)["y"].shape == (72,)
    prior = tree["prior"]
    residuals = (tree["prior_predictive"]["y"][..., 0] - prior["Intercept"] - prior["x"] * FRAME["x"][0]) / prior[
        "sigma"
    ]
    assert residuals.std() == pytest.approx(1, abs=0.1)
