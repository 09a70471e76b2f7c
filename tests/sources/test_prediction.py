import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import pmlik
from tests import cases

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(cases.logistic_rows(300, [0.8, -0.5])).assign(
    g=np.tile(list("abc"), 100), site=np.arange(300) // 15
)
FRAME["height"] = FRAME["x0"] + 2 * RNG.normal(size=20)[FRAME["site"]] + RNG.normal(size=300)
NEW = pd.DataFrame({"x0": [-3.0, 0, 2], "g": ["c", "c", "a"]}, index=[7, 8, 9])


def test_intervals_for_the_mean_are_statsmodels():
    model = pmlik.regression("y ~ scale(x0) + g", FRAME, "bernoulli")
    theirs = smf.glm("y ~ x0 + g", FRAME, family=sm.families.Binomial()).fit().get_prediction(NEW).summary_frame()
    found = model.predict(model.find_MLE(), NEW)
    assert found.to_numpy() == pytest.approx(theirs[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy(), rel=1e-4)
    assert list(found.index) == [7, 8, 9]
    assert model.predict(model.sample(random_seed=0), NEW).to_numpy() == pytest.approx(found.to_numpy(), abs=0.025)


def test_intervals_for_a_new_response():
    model = pmlik.regression("height ~ x0", FRAME)
    theirs = (
        smf.ols("height ~ x0", FRAME)
        .fit()
        .get_prediction(NEW)
        .summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
    )
    assert model.predict(model.find_MLE(), NEW, kind="response").to_numpy() == pytest.approx(theirs.to_numpy())
    drawn = model.predict(model.sample(10_000, random_seed=0), NEW, kind="response", random_seed=0)
    assert drawn.to_numpy() == pytest.approx(theirs.to_numpy(), abs=0.1)


def test_offsets_trials_and_categories():
    model = pmlik.regression("y ~ 1", FRAME.assign(exposure=0.0), "poisson", offset="exposure")
    assert model.predict(model.find_MLE(), {"exposure": [np.log(10)]})["mean"][0] == pytest.approx(
        10 * FRAME["y"].mean()
    )
    model = pmlik.iid([2, 4], "binomial", trials=[10, 10])
    assert model.predict(model.find_MLE(), trials=[100, 50])["mean"].tolist() == pytest.approx([30, 15])
    model = pmlik.regression("g ~ x0", FRAME, "categorical")
    theirs = smf.mnlogit("code ~ x0", FRAME.assign(code=np.tile([0, 1, 2], 100))).fit(disp=False).predict(NEW)
    assert model.predict(model.find_MLE(), NEW)["mean"].unstack().to_numpy() == pytest.approx(
        theirs.to_numpy(), rel=1e-6
    )


def test_an_unseen_level_is_named():
    model = pmlik.regression("y ~ g + C(site)", FRAME, "bernoulli")
    fit = model.find_MAP()
    with pytest.raises(pmlik.InputError, match="'g' has 'z' in row 0"):
        model.predict(fit, {"g": ["z"], "site": [1]})
    with pytest.raises(pmlik.InputError, match="'site' has 99"):
        model.predict(fit, {"g": ["a"], "site": [99]})


def test_a_new_group_is_drawn_from_the_population():
    model = pmlik.regression("height ~ x0 + (1|site)", FRAME)
    fit = model.find_MLE()
    for found in (fit, model.sample(random_seed=0)):
        known, new = model.predict(found, {"x0": [0, 0], "site": [3, 77]}).itertuples()
        assert known.mean == pytest.approx(fit.params["Intercept"] + fit.derived.loc["1|site[3]", "estimate"], abs=0.03)
        assert known.high - known.low == pytest.approx(3.92 * fit.params["sigma"] / np.sqrt(15), rel=0.1)
        assert new.high - new.low == pytest.approx(3.92 * fit.params["sd(site)"], rel=0.2)


def test_replicas_respect_truncation_here_and_in_pymc():
    model = pmlik.iid(stats.truncnorm(0, np.inf).rvs(200, random_state=0), "normal", truncation=(0, None))
    tree = model.sample(random_seed=0)
    ours = model.predictive(tree, draws=20, random_seed=0)["posterior_predictive"]["y"]
    options = {"progressbar": False, "random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    theirs = pm.sample_posterior_predictive(tree.isel(draw=slice(20)), model.pymc, **options)["posterior_predictive"][
        "y"
    ]
    for replicas in (ours, theirs):
        assert replicas.min() >= 0
        assert replicas.mean().item() == pytest.approx(tree["observed_data"]["y"].mean().item(), abs=0.03)


def test_prior_predictive_draws_follow_a_centred_prior():
    model = pmlik.regression("height ~ I(x0 + 1000)", FRAME)
    replicas = model.predictive(model.sample(random_seed=0), draws=500, prior=True, random_seed=0)["prior_predictive"]
    assert replicas["height"].mean("row").std() == pytest.approx(2.5 * FRAME["height"].std(), rel=0.06)


def test_pymcs_own_tools_work_on_our_draws(uncompiled):
    model = pmlik.regression("y ~ x0 + g", FRAME, "bernoulli")
    tree = model.sample(random_seed=0).isel(draw=slice(25))
    options = {"model": model.pymc, "extend_inferencedata": False, "progressbar": False}
    assert pm.compute_log_likelihood(tree, **options)["y"].values == pytest.approx(tree["log_likelihood"]["y"].values)
    theirs = pm.stats.compute_log_prior(tree, **options)
    for name, values in tree["log_prior"].data_vars.items():
        assert theirs[name].values == pytest.approx(values.values)


def test_what_would_be_predicted_wrongly_is_refused():
    model = pmlik.regression("height ~ I(x0 - x0.mean())", FRAME)
    with pytest.raises(pmlik.InputError, match="depends on the other rows"):
        model.predict(model.find_MLE(), NEW)
    model = pmlik.regression("y ~ x0", FRAME, "poisson")
    for other in (pmlik.regression("y ~ x0", FRAME, "bernoulli"), pmlik.regression("y ~ x0 + x1", FRAME, "poisson")):
        for fit in (other.find_MLE(), other.sample(random_seed=0)):
            with pytest.raises(pmlik.InputError, match="this model's"):
                model.predict(fit, NEW)
    model = pmlik.regression("height ~ (1|site)", FRAME)
    with pytest.raises(pmlik.InputError, match="Group '3' of site is text"):
        model.predict(model.find_MLE(), {"site": ["3"]})


@pytest.mark.parametrize(("family", "back"), [("normal", lambda x: x), ("lognormal", np.exp)])
def test_a_known_centre_leaves_every_degree_of_freedom_to_the_scale(family, back):
    errors = np.random.default_rng(3).normal(size=9)
    model = pmlik.iid(back(0.5 + errors), family, fixed={"mu": 0.5})
    fit, squares = model.find_MLE(), errors @ errors
    found = model.predict(fit, kind="response").iloc[0]
    expected = back(stats.t.interval(0.95, 9, 0.5, np.sqrt(squares / 9)))
    np.testing.assert_allclose(found[["low", "high"]], expected, rtol=1e-6)
    ends = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 9))
    np.testing.assert_allclose(fit.interval("sigma"), ends, rtol=1e-6)


def test_an_option_without_data_applies_to_the_models_own_rows():
    rows = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 4, 5, 12], "t": [1.0, 2, 1, 2]})
    model = pmlik.regression("y ~ x", rows, "poisson", exposure="t")
    fit = model.find_MLE()
    pd.testing.assert_frame_equal(model.predict(fit, exposure=1), model.predict(fit, rows.assign(t=1.0)))
