"""Jeffreys' prior, against closed forms, Firth's score equations and the information by quadrature."""

import numpy as np
import pytest
from scipy import special, stats

import pmlik

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
ROWS = {
    "x": X,
    "hit": (X + RNG.logistic(size=40) > 0).astype(int),
    "grade": np.digitize(X + RNG.logistic(size=40), [-1, 1]),
    "size": RNG.gamma(3, np.exp(0.3 * X)),
    "y": X + RNG.normal(size=40),
}


def test_a_coin_a_rate_and_a_normal_have_their_closed_forms():
    assert pmlik.iid([7], "binomial", trials=10, priors="jeffreys").find_MAP().params["p"] == pytest.approx(6.5 / 9)
    rate = pmlik.iid([2, 0, 3], "poisson", priors="jeffreys").sample(5000, random_seed=0)["posterior"]["mu"]
    assert stats.ks_1samp(rate.values.ravel(), stats.gamma(5.5, scale=1 / 3).cdf)[0] < 0.015
    shares = pmlik.iid(list("aaaabbc"), "categorical", priors="jeffreys").find_MAP().params
    assert shares.to_numpy() == pytest.approx(np.array([3.5, 1.5, 0.5]) / 5.5)
    squares = np.polyfit(X, ROWS["y"], 1, full=True)[1][0]
    sigma = pmlik.regression("y ~ x", ROWS, priors="jeffreys").find_MAP().params["sigma"]
    assert sigma == pytest.approx(np.sqrt(squares / (40 + 3)))


def test_separated_data_solves_firths_score_equations():
    rows = {"x": np.arange(8.0), "hit": np.arange(8) > 3}
    model = pmlik.regression("hit ~ x", rows, "bernoulli", priors="flat")
    with pytest.warns(pmlik.PmlikWarning, match="priors='jeffreys'"):
        model.find_MLE()
    with pytest.raises(pmlik.FitError, match="priors='jeffreys'"):
        model.sample()
    design = np.column_stack([np.ones(8), rows["x"]])
    p = special.expit(design @ model.with_priors("jeffreys").find_MAP().params)
    weighted = design * np.sqrt(p * (1 - p))[:, None]
    leverages = (weighted @ np.linalg.pinv(weighted)).diagonal()
    assert design.T @ (rows["hit"] - p + leverages * (0.5 - p)) == pytest.approx(0, abs=1e-7)


DISTRIBUTIONS = {
    "cauchy": lambda alpha, beta: stats.cauchy(alpha, beta),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "logistic": lambda mu, s: stats.logistic(mu, s),
    "laplace": lambda mu, b: stats.laplace(mu, b),
    "gumbel": lambda mu, beta: stats.gumbel_r(mu, beta),
    "weibull": lambda alpha, beta: stats.weibull_min(alpha, scale=beta),
    "exponential": lambda lam: stats.expon(scale=1 / lam),
    "gamma": lambda alpha, beta: stats.gamma(alpha, scale=1 / beta),
    "beta": lambda alpha, beta: stats.beta(alpha, beta),
    "wald": lambda mu, lam: stats.invgauss(mu / lam, scale=lam),
    "geometric": lambda p: stats.geom(p),
}


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_the_density_is_the_root_of_the_expected_information(family):
    make = DISTRIBUTIONS[family]
    values = np.array([0.6, 1.7][: make.__code__.co_argcount])
    posterior = pmlik.iid(make(*values).rvs(9, random_state=0), family, priors="jeffreys").source.posterior
    y = make(*values).ppf((np.arange(100_000) + 0.5) / 100_000)

    def log_density(at):
        return (make(*at).logpmf if family == "geometric" else make(*at).logpdf)(y)

    scores = np.array([log_density(values + step) - log_density(values - step) for step in 1e-6 * np.eye(len(values))])
    information = 9 * scores @ scores.T / len(y) / 2e-6**2
    point = posterior.space.locate(dict(zip(posterior.parameters.labels, values, strict=True)))
    assert posterior.prior_alone.value(point[None])[0] == pytest.approx(np.linalg.slogdet(information)[1] / 2, abs=2e-3)


MODELS = {
    "probit": lambda: pmlik.regression("hit ~ x", ROWS, "bernoulli", link="probit", priors="jeffreys"),
    "ordinal": lambda: pmlik.regression("grade ~ x", ROWS, "ordered_logistic", priors="jeffreys"),
    "ordered probit": lambda: pmlik.regression("grade ~ x", ROWS, "ordered_probit", priors="jeffreys"),
    "categorical": lambda: pmlik.regression("grade ~ x", ROWS, "categorical", priors="jeffreys"),
    "gamma": lambda: pmlik.regression("size ~ x", ROWS, "gamma", formulas={"alpha": "~ x"}, priors="jeffreys"),
}


@pytest.mark.parametrize("name", MODELS)
def test_its_derivatives_and_its_pymc_form_agree_with_its_value(name):
    model = MODELS[name]()
    prior, theirs = model.source.posterior.prior_alone, model.pymc
    point, steps = prior.start + 0.2, 1e-5 * np.eye(len(prior.start))
    local = prior.curvature(point, np.eye(len(point)))
    assert local.gradient == pytest.approx((prior.value(point + steps) - prior.value(point - steps)) / 2e-5, abs=1e-6)
    changes = [prior.gradient(point + step)[1] - prior.gradient(point - step)[1] for step in steps]
    assert local.precision == pytest.approx(-np.array(changes) / 2e-5, abs=1e-4)
    natural = {theirs[key]: value[0] for key, value in prior.space.natural(point[None]).items()}
    assert theirs["Jeffreys"].eval(natural, mode="FAST_COMPILE") == pytest.approx(local.value)


def test_it_is_saved_and_can_be_the_reference(tmp_path):
    model = pmlik.iid([1] * 7 + [0] * 3, "bernoulli", priors="jeffreys")
    pmlik.save(model, tmp_path / "coin.nc")
    assert pmlik.load(tmp_path / "coin.nc").model.find_MAP().params["p"] == pytest.approx(6.5 / 9)
    row = model.with_priors(p="Beta(1, 1)").influence(0, "jeffreys").table.loc["p"]
    assert row["shift"] == pytest.approx((8 / 12 - 7.5 / 11) / stats.beta(8, 4).std(), abs=4 * row["shift_mcse"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pmlik.iid(X, "student_t", priors="jeffreys"), "no closed form"),
        (lambda: pmlik.iid(ROWS["size"], "weibull", event=ROWS["hit"], priors="jeffreys"), "censoring"),
        (lambda: pmlik.regression("y ~ x + (1|grade)", ROWS, priors="jeffreys"), "group terms"),
        (lambda: pmlik.regression("y ~ x", ROWS, priors={"x": "jeffreys"}), "cannot be mixed"),
        (lambda: MODELS["probit"]().with_priors(x="Normal(0, 1)"), "cannot be mixed"),
        (lambda: MODELS["probit"]().evidence(), "integrate to 1"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(pmlik.InputError, match=message):
        build()
