"""Models that users wrote in PyMC."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import pmlik

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 81))


def wrap(write, coords=None, **options):
    with pm.Model(coords=coords) as model:
        write()
    return pmlik.wrap(model, **options)


def line():
    x = pm.Data("x", X, dims="row")
    beta = pm.Normal("beta", 0, 5, dims="term")
    pm.Deterministic("crossing", -beta[0] / beta[1])
    pm.Normal(
        "y",
        beta[0] + beta[1] * x,
        pm.HalfNormal("sigma", 3),
        observed=pm.Data("seen", 1 + 2 * X + NOISE, dims="row"),
        dims="row",
    )


COORDS = {"term": ["level", "slope"], "row": range(81)}


def test_dims_data_and_deterministics():
    model, theirs = wrap(line, COORDS), stats.linregress(X, 1 + 2 * X + NOISE)
    fit = model.find_MLE()
    assert list(fit.params.index) == ["beta[level]", "beta[slope]", "sigma"]
    assert fit.params["beta[slope]"] == pytest.approx(theirs.slope)
    assert fit.derived.loc["crossing", "estimate"] == pytest.approx(-theirs.intercept / theirs.slope)
    for end in fit.interval("crossing"):
        through = pmlik.regression("y ~ 0 + x", {"y": 1 + 2 * X + NOISE, "x": X - end}).find_MLE()
        assert 2 * (fit.log_likelihood - through.log_likelihood) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-3)
    tree = model.sample(random_seed=0)
    assert list(az.summary(tree).index) == [*fit.params.index, "crossing"]
    assert tree["log_likelihood"]["y"].dims == ("chain", "draw", "row")
    assert fit.to_datatree()["posterior"]["beta"].sel(term="slope").item() == fit.params["beta[slope]"]
    assert "y ~ Normal" in repr(model)


def test_the_users_model_is_neither_changed_nor_followed():
    with pm.Model(coords=COORDS) as original:
        line()
    before, model = list(original.named_vars), pmlik.wrap(original)
    pm.set_data({"seen": -NOISE}, original)
    chance = stats.linregress(X, NOISE).slope
    assert model.find_MLE().params["beta[slope]"] == pytest.approx(2 + chance)
    assert model.with_data({"seen": 5 * X + NOISE}).find_MLE().params["beta[slope]"] == pytest.approx(5 + chance)
    mode, design = model.with_priors({"beta": "Normal(0, 0.001)"}).find_MAP().params, np.c_[np.ones(81), X]
    penalty = (mode["sigma"] / 0.001) ** 2 * np.eye(2)
    ridge = np.linalg.solve(design.T @ design + penalty, design.T @ (1 + 2 * X + NOISE))
    assert mode[["beta[level]", "beta[slope]"]].to_numpy() == pytest.approx(ridge, rel=1e-4)
    assert list(original.named_vars) == before
    assert original["seen"].get_value() == pytest.approx(-NOISE)


def test_prediction_on_new_data():
    model = wrap(line, COORDS)
    new = {"data": {"x": [0.0, 10], "seen": [0.0, 0]}, "coords": {"row": [0, 1]}}
    fit = model.find_MLE()
    assert model.predict(fit, **new)["mean"].to_numpy() == pytest.approx(
        fit.params.iloc[0] + np.array([0, 10]) * fit.params.iloc[1]
    )
    widths = model.predict(model.sample(random_seed=0), kind="response", **new).eval("high - low")
    assert widths[0] == pytest.approx(3.92 * fit.params["sigma"], rel=0.1)


def test_several_observed_variables_and_a_potential():
    def write():
        mu = pm.Normal("mu", 0, 1)
        pm.Normal("a", mu, 1, observed=[1.0, 2])
        pm.Normal("b", mu, 1, observed=6.0)
        pm.Potential("more", pm.logp(pm.Normal.dist(mu, 1), 7.0))
        pm.Potential("belief", -(mu**2))

    with pytest.raises(pmlik.InputError, match="more, belief"):
        wrap(write)
    model = wrap(write, potentials={"more": "likelihood", "belief": "prior"})
    assert model.find_MLE().params["mu"] == pytest.approx(4)
    assert model.find_MAP().params["mu"] == pytest.approx(16 / 7)


@pytest.mark.long
def test_a_cholesky_covariance():
    cloud = RNG.multivariate_normal([1, -1], [[2, 0.8], [0.8, 1]], 150)

    def write():
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        pm.MvNormal("y", pm.Normal("mu", shape=2), chol=chol, observed=cloud)

    model = wrap(write)
    fit = model.find_MLE()
    assert fit.log_likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(cloud, cloud.mean(axis=0), np.cov(cloud.T, bias=True)).sum()
    )
    assert fit.derived.loc["chol_corr[0, 1]", "estimate"] == pytest.approx(np.corrcoef(cloud.T)[0, 1])
    assert model.compare(random_seed=0).table["map_gap"].abs().max() < 0.5


def test_censored_and_custom_distributions():
    y = np.exp(X / 2)

    def censored():
        dist = pm.Gamma.dist(pm.HalfNormal("alpha", 5), pm.HalfNormal("beta", 5))
        pm.Censored("y", dist, lower=None, upper=1.5, observed=np.minimum(y, 1.5))

    ours, built = wrap(censored).find_MLE(), pmlik.iid(np.minimum(y, 1.5), "gamma", event=y < 1.5).find_MLE()
    assert ours.params.to_numpy() == pytest.approx(built.params.to_numpy(), rel=1e-5)
    assert ours.se.to_numpy() == pytest.approx(built.se.to_numpy(), rel=1e-4)
    custom = wrap(lambda: pm.CustomDist("y", pm.HalfFlat("rate"), logp=lambda v, r: pt.log(r) - r * v, observed=y))
    assert custom.find_MLE().params["rate"] == pytest.approx(1 / y.mean())


def test_imputed_responses_are_not_parameters():
    with pytest.warns(UserWarning, match="imputed"):
        model = wrap(lambda: pm.Poisson("y", pm.HalfFlat("mu"), observed=np.ma.masked_equal([1, 2, -1, 6], -1)))
    fit = model.find_MLE()
    assert (fit.params.to_dict(), fit.n_params, model.n) == (pytest.approx({"mu": 3}), 1, 3)


def test_an_imputed_predictor_is_integrated_out():
    x = np.where(np.arange(81) < 10, np.nan, X)

    def write():
        pm.Normal("y", pm.Normal("b") * pm.Normal("x", 0, 1, observed=x), 1, observed=2 * X + NOISE)

    with pytest.warns(UserWarning, match="imputed"):
        fit = wrap(write).find_MLE()
    y = 2 * X + NOISE
    best = optimize.minimize_scalar(
        lambda b: -stats.norm.logpdf(y[10:], b * X[10:]).sum() - stats.norm.logpdf(y[:10], 0, np.hypot(1, b)).sum()
    )
    assert fit.params.to_dict() == pytest.approx({"b": best.x}, rel=1e-6)


@pytest.mark.parametrize("combine", [pt.add, pt.mul])
def test_a_ridge_is_refused(combine):
    with pytest.raises(pmlik.FitError, match="Not identified: a, b"):
        wrap(lambda: pm.Normal("y", combine(pm.Normal("a"), pm.Normal("b")), 1, observed=X + 2)).find_MLE()


def test_kinks_and_edges_of_the_support():
    quantile = wrap(lambda: pm.AsymmetricLaplace("y", q=0.7, mu=pm.Flat("mu"), b=pm.HalfFlat("b"), observed=X))
    assert quantile.find_MLE().params["mu"] == pytest.approx(np.sort(X)[56], abs=1e-9)
    fit = wrap(lambda: pm.Uniform("y", 0, pm.HalfFlat("upper"), observed=[1, 300.5, 20])).find_MLE()
    assert fit.params["upper"] == 300.5
    assert np.isnan(fit.se["upper"])


def test_a_curve_from_a_poor_start():
    t = np.linspace(50, 800, 81)
    y = 240 * -np.expm1(-5e-4 * t) + 0.1 * NOISE
    expected = optimize.curve_fit(lambda t, a, b: a * -np.expm1(-b * t), t, y, (240, 5e-4), xtol=1e-14, ftol=1e-14)[0]
    model = wrap(
        lambda: pm.Normal("y", pm.Normal("a") * (1 - pt.exp(-pm.Normal("b") * t)), pm.HalfNormal("s"), observed=y)
    )
    assert model.find_MLE(initvals={"a": 1, "b": 0.01}).params[:2].to_numpy() == pytest.approx(expected, rel=1e-5)


def test_an_operation_with_no_gradient():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def black_box(mu):
        return np.asarray(stats.logistic.logpdf(X, mu).sum())

    fit = wrap(lambda: pm.Potential("data", black_box(pm.Normal("mu"))), potentials={"data": "likelihood"}).find_MLE()
    built = pmlik.iid(X, "logistic", fixed={"s": 1}).find_MLE()
    assert (fit.params["mu"], fit.se["mu"]) == pytest.approx((built.params["mu"], built.se["mu"]), rel=1e-5)


def test_a_time_series_fits_but_has_no_washout():
    y = np.cumsum(NOISE)
    model = wrap(lambda: pm.AR("y", pm.Normal("rho", shape=1), 1, init_dist=pm.Normal.dist(), observed=y))
    assert model.find_MLE().params["rho[0]"] == pytest.approx(y[1:] @ y[:-1] / (y[:-1] @ y[:-1]))
    with pytest.raises(pmlik.InputError, match="not conditionally independent"):
        model.washout()


def test_a_flat_prior_is_said_to_be_unverified():
    with pytest.warns(pmlik.PmlikWarning, match="does not verify"):
        tree = wrap(lambda: pm.Normal("y", pm.Flat("mu"), 1, observed=X)).sample(random_seed=0)
    assert tree.attrs["propriety"] == "not verified"


@pytest.mark.long
def test_a_funnel_goes_to_nuts_and_warns():
    def write():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, 12, observed=10 * X[:8])

    with pytest.warns(pmlik.PmlikWarning, match="diverged|effective|R-hat"):
        assert wrap(write, latent=[]).sample(random_seed=0).attrs["method"] == "nuts"


@pytest.mark.filterwarnings("ignore:The search met")
@pytest.mark.parametrize("frequency", [1.3, 2.9, 4.772])
def test_a_frequency_is_found_among_its_aliases(frequency):
    t = np.linspace(0, 100, 324)

    def write():
        a, w = pm.Normal("a"), pm.Uniform("w", 0, 6)
        y = 2 * np.sin(frequency * t + 1) + 0.5 * np.tile(NOISE, 4)
        pm.Normal("y", a * pt.sin(w * t) + pm.Normal("b") * pt.cos(w * t), pm.HalfNormal("s"), observed=y)

    assert wrap(write).find_MLE().params["w"] == pytest.approx(frequency, abs=0.005)


def test_curves_on_calendar_years():
    years, noise = np.arange(1950, 2021.0), np.random.default_rng(0).normal(size=71)
    y = np.maximum(years - 2000, 0) * 0.4 + noise

    def stick():
        slope = pm.Normal("b") * pt.maximum(years - pm.Uniform("tau", 1950, 2020), 0)
        pm.Normal("y", pm.Normal("a") + slope, pm.HalfNormal("s"), observed=y)

    def growth():
        mean = pm.Flat("top") / (1 + pt.exp((pm.Flat("middle") - years) / pm.HalfFlat("width")))
        pm.Normal("y", mean, pm.HalfFlat("s"), observed=300 / (1 + np.exp((1990 - years) / 8)) + noise)

    grid = np.arange(1990, 2010, 0.05).round(2)
    best = max(grid, key=lambda tau: np.corrcoef(np.maximum(years - tau, 0), y)[0, 1])
    assert wrap(stick).find_MLE().params["tau"] == best == 2001
    assert wrap(growth).find_MLE().params["middle"] == pytest.approx(1990, abs=0.2)


def test_a_deterministic_far_from_its_parameter_keeps_its_error():
    with pm.Model() as model:
        pm.Deterministic("shifted", (mu := pm.Flat("mu")) + 1e5)
        pm.Normal("y", mu, 1, observed=[-1.0, 1, -2, 2])
    assert pmlik.wrap(model).find_MLE().derived.loc["shifted", "se"] == pytest.approx(0.5, rel=1e-4)
