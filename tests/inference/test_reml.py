import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, special, stats

import pmlik

RNG = np.random.default_rng(3)
FRAME = pd.DataFrame({"g": RNG.choice(12, 110, p=np.arange(2, 14) / 90), "h": RNG.integers(0, 6, 110)})
FRAME["x"] = RNG.normal(size=110) + RNG.normal(size=12)[FRAME["g"]]
FRAME["y"] = 1.5 * RNG.normal(size=12)[FRAME["g"]] + RNG.normal(size=6)[FRAME["h"]] + FRAME["x"] + RNG.normal(size=110)


def test_unbalanced_groups_match_mixedlm():
    fit = pmlik.regression("y ~ x + (1|g)", FRAME).find_MLE(reml=True)
    theirs = smf.mixedlm("y ~ x", FRAME, groups="g").fit(method="bfgs", gtol=1e-9)
    expected = [*theirs.fe_params, np.sqrt(theirs.cov_re.iloc[0, 0]), np.sqrt(theirs.scale)]
    assert fit.params.to_numpy() == pytest.approx(expected, rel=1e-5)
    assert fit.log_likelihood == pytest.approx(theirs.llf, abs=1e-7)
    errors = np.sqrt(np.ravel(list(theirs.random_effects_cov.values())))
    assert fit.derived["se"].to_numpy() == pytest.approx(errors, rel=1e-4)
    assert repr(fit).startswith("REML")


def test_crossed_effects_have_their_conditional_errors():
    fit = pmlik.regression("y ~ x + (1|g) + (1|h)", FRAME).find_MLE(reml=True)
    x, z = np.c_[np.ones(110), FRAME["x"]], np.c_[np.eye(12)[FRAME["g"]], np.eye(6)[FRAME["h"]]]
    prior = np.diag(np.repeat(fit.params[["sd(g)", "sd(h)"]] ** 2, [12, 6]))
    inverse = np.linalg.inv(z @ prior @ z.T + fit.params["sigma"] ** 2 * np.eye(110))
    assert fit.se[:2].to_numpy() == pytest.approx(np.sqrt(np.diag(np.linalg.inv(x.T @ inverse @ x))), rel=1e-4)
    residuals = FRAME["y"] - x @ fit.params[:2]
    assert fit.derived["estimate"].to_numpy() == pytest.approx(prior @ z.T @ inverse @ residuals)
    assert fit.derived["se"].to_numpy() == pytest.approx(np.sqrt(np.diag(prior - prior @ z.T @ inverse @ z @ prior)))


def test_without_groups_it_is_least_squares():
    model, theirs = pmlik.regression("y ~ x", FRAME), smf.ols("y ~ x", FRAME).fit()
    fit, new = model.find_MLE(reml=True), pd.DataFrame({"x": [3.0]})
    assert fit.params["sigma"] == pytest.approx(np.sqrt(theirs.scale))
    assert fit.se[:2].to_numpy() == pytest.approx(theirs.bse.to_numpy())
    assert fit.interval("x") == pytest.approx(tuple(theirs.conf_int().loc["x"]))
    ends = model.predict(fit, new, kind="response")[["low", "high"]].to_numpy()
    assert ends == pytest.approx(theirs.get_prediction(new).conf_int(obs=True), rel=1e-5)


def test_the_adjusted_interval_of_an_sd_is_the_restricted_profiles():
    fit = pmlik.regression("y ~ x + (1|g)", FRAME).find_MLE(reml=True)
    assert fit.interval("sd(g)") == pytest.approx(fit.interval("sd(g)", adjust=False), rel=2e-3)


def test_an_sd_whose_mle_is_zero_may_have_a_positive_reml_estimate():
    """Balanced, so each is a difference of mean squares: (5.5 × 3/4 - 5) / 5 is negative, and (5.5 - 5) / 5 is not."""
    means = np.array([-1, -1, 1, 1]) * np.sqrt(5.5 * 3 / 20)
    y = means[:, None] + np.arange(-2, 3) * np.sqrt(2)
    model = pmlik.regression("y ~ (1|g)", {"y": y.ravel(), "g": np.arange(20) // 5})
    assert model.find_MLE(reml=True).params["sd(g)"] == pytest.approx(np.sqrt(0.1), rel=1e-4)


def test_a_count_models_intercept_is_integrated_out():
    rng, g = np.random.default_rng(0), np.arange(40) // 4
    y = rng.poisson(np.exp(1 + 0.8 * rng.normal(size=10)[g]))
    eta, intercepts = np.linspace(-8, 9, 1701), np.linspace(-3, 5, 321)
    by_group = np.exp(stats.poisson.logpmf(y[:, None], np.exp(eta)).reshape(10, 4, -1).sum(axis=1))

    def integrated(sd):
        each = stats.norm.pdf(eta, intercepts[:, None], sd) @ by_group.T * (eta[1] - eta[0])
        return special.logsumexp(np.log(each).sum(axis=1)) + np.log(intercepts[1] - intercepts[0])

    exact = optimize.minimize_scalar(lambda sd: -integrated(sd), bounds=(0.2, 2))
    fit = pmlik.regression("y ~ (1|g)", {"y": y, "g": g}, "poisson").find_MLE(reml=True)
    assert fit.params["sd(g)"] == pytest.approx(exact.x, rel=2e-3)
    assert fit.log_likelihood == pytest.approx(-exact.fun, abs=5e-3)


def test_models_are_never_compared_by_reml():
    small, large = (pmlik.regression(formula, FRAME) for formula in ("y ~ (1|g)", "y ~ x + (1|g)"))
    fits = {"small": small.find_MLE(reml=True), "large": large.find_MLE(reml=True)}
    gain = large.find_MLE().log_likelihood - small.find_MLE().log_likelihood
    assert pmlik.likelihood_ratio_test(small, large).statistic == pytest.approx(2 * gain)
    with pytest.raises(pmlik.InputError):
        pmlik.rank(fits)


@pytest.mark.parametrize(("family", "cause"), [("poisson", "scale or group terms"), ("laplace", "smooth")])
def test_reml_is_refused_where_it_has_no_meaning(family, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        pmlik.regression("h ~ x", FRAME, family).find_MLE(reml=True)
