"""Priors that name a hyperparameter, against the Gaussian marginal likelihood and against grids."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import pmlik
from pmlik.density.marginal import expand

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def rows(n, p, sd, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    eta = x @ rng.normal(0, sd, p)
    others = {"y": eta + rng.normal(size=n), "hit": rng.random(n) < special.expit(eta), "g": np.arange(n) % 6}
    return x, pd.DataFrame(x).add_prefix("x").assign(**others)


def learnt(frame, prior, hyperpriors, formula="y ~ 0 + {}", family="normal", **options):
    names = [name for name in frame if name.startswith("x")]
    priors = dict.fromkeys(names, prior) | hyperpriors
    return pmlik.regression(formula.format(" + ".join(names)), frame, family, priors=priors, **options)


def log_marginal(x, y, tau, sigma=1.0, mu=0.0):
    return stats.multivariate_normal.logpdf(y, mu * x.sum(axis=1), tau**2 * x @ x.T + sigma**2 * np.eye(len(y)))


def maximum(function, start):
    return optimize.minimize(lambda at: -function(*at), start, method="Nelder-Mead", tol=1e-10).x


@pytest.mark.parametrize(("n", "p"), [(50, 6), (25, 40)])
def test_the_map_is_the_marginals_with_the_coefficients_at_their_conditional_mode(n, p):
    x, frame = rows(n, p, 0.5)
    fit = learnt(frame, "Normal(0, tau)", {"tau": "HalfNormal(1)", "sigma": "Gamma(5, 4)"}).find_MAP()

    def log_posterior(tau, sigma):
        return log_marginal(x, frame.y, tau, sigma) - tau**2 / 2 + stats.gamma.logpdf(sigma, 5, scale=1 / 4)

    tau, sigma = maximum(log_posterior, [0.5, 1])
    ridge = np.linalg.solve(x.T @ x + (sigma / tau) ** 2 * np.eye(p), x.T @ frame.y)
    assert fit.params.to_numpy() == pytest.approx([*ridge, sigma, tau], abs=1e-5)
    assert fit.derived["estimate"].to_numpy() == pytest.approx(ridge, abs=1e-5)
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(frame.y, x @ ridge, sigma).sum(), abs=1e-3)
    for end in fit.interval("tau"):
        best = optimize.minimize_scalar(lambda s, end=end: -log_posterior(end, s), bounds=(0.05, 5))
        assert log_posterior(tau, sigma) + best.fun == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=0.01)


def test_a_learnt_centre_and_precision():
    x, frame = rows(50, 6, 0.5)
    model = learnt(frame, "Normal(mu, tau=lam)", {"mu": "Normal(0, 1)", "lam": "Gamma(2, 0.5)"}, fixed={"sigma": 1})
    best = maximum(
        lambda mu, lam: log_marginal(x, frame.y, lam**-0.5, mu=mu) - mu**2 / 2 + np.log(lam) - lam / 2, [0, 3]
    )
    assert model.find_MAP().params[["mu", "lam"]].to_numpy() == pytest.approx(best, abs=1e-4)


def test_a_logistic_ridge_has_laplaces_marginal():
    x, frame = rows(80, 4, 1.0)

    def laplace(tau):
        def cost(b):
            return np.logaddexp(0, x @ b).sum() - frame.hit @ x @ b + b @ b / tau**2 / 2

        b = optimize.minimize(cost, np.zeros(4), tol=1e-12).x
        weights = special.expit(x @ b) * special.expit(-x @ b)
        return -cost(b) - np.linalg.slogdet(tau**2 * x.T * weights @ x + np.eye(4))[1] / 2 - tau**2 / 8

    model = learnt(frame, "Normal(0, tau)", {"tau": "HalfNormal(2)"}, "hit ~ 0 + {}", "bernoulli")
    best = optimize.minimize_scalar(lambda tau: -laplace(tau), bounds=(0.1, 4))
    assert model.find_MAP().params["tau"] == pytest.approx(best.x, rel=2e-3)


def test_no_signal_puts_the_map_at_zero_and_the_posterior_has_no_funnel():
    x, frame = rows(60, 5, 0.0, seed=2)
    model = learnt(frame, "Normal(0, tau)", {"tau": "HalfNormal(1)"}, fixed={"sigma": 1})
    with pytest.warns(pmlik.PmlikWarning, match="tau = 0"):
        assert model.find_MAP().params.to_numpy() == pytest.approx(0, abs=1e-6)
    taus = (np.arange(600) + 0.5) / 600
    logs = np.array([log_marginal(x, frame.y, tau) for tau in taus]) + stats.halfnorm.logpdf(taus)
    draws = model.sample(4000, random_seed=0)["posterior"]["tau"].values.ravel()
    assert stats.ks_1samp(draws, lambda at: np.interp(at, taus + 1 / 1200, special.softmax(logs).cumsum()))[0] < 0.02
    found = model.evidence(random_seed=0)
    assert found.log == pytest.approx(special.logsumexp(logs) - np.log(600), abs=4 * found.mcse)


def test_a_lasso_has_a_posterior_and_no_map():
    x, frame = rows(30, 2, 0.4)
    model = learnt(frame, "Laplace(0, b)", {"b": "Gamma(3, 6)"}, fixed={"sigma": 1})
    with pytest.raises(pmlik.FitError, match=r"kink.*sample\(\)"):
        model.find_MAP()
    grid = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 151)] * 2), axis=-1).reshape(-1, 2)
    scales = np.linspace(0.02, 2.5, 125)[:, None]
    of_rows, sizes = stats.norm.logpdf(frame.y.to_numpy(), grid @ x.T).sum(axis=1), np.abs(grid).sum(axis=1)
    mass = special.softmax(of_rows - sizes / scales - 2 * np.log(scales) + stats.gamma.logpdf(scales, 3, scale=1 / 6))
    draws = model.sample(4000, random_seed=0)["posterior"]
    assert float(draws["b"].mean()) == pytest.approx((mass * scales).sum(), abs=0.008)
    assert float(draws["x0"].mean()) == pytest.approx((mass * grid[:, 0]).sum(), abs=0.006)


SHAPES = {
    "centre and spread": ("StudentT(4, mu, tau)", {"mu": "Normal(0, 1)", "tau": "Uniform(0, 4)"}, "y ~ {}"),
    "two generations": ("Normal(0, tau)", {"tau": "HalfNormal(s)", "s": "LogNormal(0, 0.5)"}, "y ~ {}"),
    "with groups": ("Normal(0, tau)", {"tau": "HalfNormal(1)", "sd(g)": "Gamma(3, 6)"}, "y ~ {} + (1|g)"),
    "one label apart": (
        "Normal(0, 1)",
        {"C(g)": "Normal(0, t)", "C(g)[2]": "Cauchy(0, 1)", "t": "Gamma(3, 6)"},
        "y ~ {} + C(g)",
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_what_is_sampled_has_its_gradient_and_a_true_jacobian(name):
    posterior = learnt(rows(48, 3, 0.6)[1], *SHAPES[name])._workings.posterior
    target = expand(posterior, posterior.start + 0.1).target
    points = target.start + 0.3 * np.random.default_rng(0).normal(size=(2, len(target.start)))
    steps = 1e-5 * np.eye(points.shape[1])
    for point, slopes, log_jacobian in zip(points, target.slopes(points), target.mapped(points)[1], strict=True):
        assert slopes == pytest.approx(
            (target.value(point + steps) - target.value(point - steps)) / 2e-5, rel=1e-5, abs=1e-5
        )
        jacobian = (target.mapped(point + steps)[0] - target.mapped(point - steps)[0]) / 2e-5
        assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


@pytest.mark.parametrize("name", ["two generations", "one label apart"])
def test_the_pymc_model_has_the_same_joint_density(name):
    model = learnt(rows(48, 3, 0.6)[1], *SHAPES[name])
    posterior, theirs = model._workings.posterior, model.pymc
    joint, logp = expand(posterior, posterior.start).target.joint, theirs.compile_logp(mode="FAST_COMPILE")
    for point in posterior.start + 0.3 * np.random.default_rng(0).normal(size=(2, len(posterior.start))):
        values = {theirs.rvs_to_values[theirs[key]].name: point[at] for key, at in posterior.space.index.items()}
        assert joint.value(point[None])[0] == pytest.approx(logp(values))


def test_a_prior_may_use_the_responses_scale():
    x, frame = rows(40, 3, 0.6)
    model = learnt(frame, "Normal(0, sigma)", {"sigma": "HalfFlat()"})
    ridge = np.linalg.solve(x.T @ x + np.eye(3), x.T @ frame.y)
    variance = (((frame.y - x @ ridge) ** 2).sum() + ridge @ ridge) / 43
    assert model.find_MAP().params.to_numpy() == pytest.approx([*ridge, variance**0.5])


@pytest.fixture(scope="module")
def ridge():
    return learnt(rows(60, 5, 0.6)[1], "Normal(0, tau)", {"tau": "HalfNormal(0.3)"}, "y ~ {}").derive(ratio="x0 / tau")


def test_the_mle_has_no_hyperparameter(ridge):
    assert list(ridge.find_MLE().table.index) == ["Intercept", "x0", "x1", "x2", "x3", "x4", "sigma"]
    table = ridge.compare(random_seed=0).table
    assert table["mle"].isna().tolist() == [False] * 7 + [True] * 2 and table["map"].notna().all()


def test_influence_is_of_the_hyperprior_alone(ridge):
    drawn = ridge.sample(random_seed=0)
    assert set(drawn["log_prior"]) == {"Intercept", "sigma", "tau"}
    wide = ridge.with_priors(tau="HalfNormal(0.6)")
    table, tau = ridge.influence(0, {"tau": "HalfNormal(0.6)"}, fit=drawn).table, drawn["posterior"]["tau"]
    shift = (tau.mean() - wide.sample(5000, random_seed=1)["posterior"]["tau"].mean()) / tau.std()
    assert table.loc["tau", "shift"] == pytest.approx(float(shift), abs=4 * table.loc["tau", "shift_mcse"])
    assert table.loc["x0", "weight"] < 0.02 < table.loc["tau", "weight"]


def test_another_hierarchy_is_sampled_and_not_reweighted(ridge):
    narrow = {f"x{at}": "Normal(0, 0.01)" for at in range(5)}
    answer = ridge.robustness("abs(x0) < 0.05", priors={"narrow": narrow}, random_seed=0, vary=[])
    assert answer.table.loc["narrow", "probability"] > 0.99 > 0.5 > answer.table.loc["stated", "probability"]
    with pytest.raises(pmlik.InputError, match="do not have"):
        ridge.robustness("tau < 1", priors={"narrow": narrow})


def test_it_is_saved_predicted_from_and_reported(ridge, tmp_path):
    fit = ridge.find_MAP()
    pmlik.save(ridge, tmp_path / "ridge.nc", fit=fit, mle=ridge.find_MLE())
    loaded = pmlik.load(tmp_path / "ridge.nc").model
    assert loaded.find_MAP().params.to_numpy() == pytest.approx(fit.params.to_numpy())
    zeros = {f"x{at}": [0.0] for at in range(5)}
    assert ridge.predict(fit, zeros)["mean"][0] == pytest.approx(fit.params["Intercept"])
    prior = ridge.predictive(ridge.sample(random_seed=0), prior=True, random_seed=0)["prior"]
    assert float((prior["x0"] / prior["tau"]).std()) == pytest.approx(1, abs=0.08)
    page = ridge.report(tmp_path / "ridge.html").read_text(encoding="utf-8")
    assert "Normal(mu=0, sigma=tau)" in page and "Unknown parameter" not in page


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"x0": "Normal(0, tau)"}, "'tau', which has no prior"),
        ({"x0": "Normal(0, tau)", "tua": "HalfNormal(1)"}, "Did you mean 'tau'"),
        ({"x0": "Normal(0, a)", "a": "HalfNormal(b)", "b": "HalfNormal(a)"}, "cycle"),
        ({"sigma": "HalfNormal(sigma)"}, "cycle"),
        ({"tau": "HalfNormal(1)"}, "Unknown parameter 'tau'"),
        ({"x0": "Normal(0, x1)"}, "a name that the model has already"),
        ({"x0": "Uniform(0, top)", "top": "HalfNormal(1)"}, "upper must be a number"),
        ({"x0": "Normal(0, 2 * tau)", "tau": "HalfNormal(1)"}, "one hyperparameter's name"),
    ],
)
def test_refusals(priors, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.regression("y ~ x0 + x1", rows(20, 2, 1)[1], priors=priors)


def test_a_mixtures_components_may_share_a_centre():
    y = np.random.default_rng(0).normal(np.repeat([0, 12], 20))
    priors = {"mu": "Normal(centre, 5)", "centre": "Flat()"}
    model = pmlik.mixture(y, "normal", 2, priors=priors, fixed={"sigma": 1})
    assert model.find_MAP().params["centre"] == pytest.approx(y.mean())
    drawn = model.sample(random_seed=0)
    assert float(drawn["posterior"]["centre"].std()) == pytest.approx(np.sqrt((25 + 1 / 20) / 2), rel=0.05)
    assert model.membership(drawn)["probability"][0, 0] > 0.99
