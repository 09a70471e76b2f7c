"""A verified maximum, a limit on the edge, or an error with its cause."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats

import pmlik
from tests import cases

RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.normal(size=(3, 201))
FRAME = pd.DataFrame(cases.logistic_rows(400, [0.6, -0.4]))
FRAME = FRAME.assign(
    count=RNG.negative_binomial(3, 3 / (3 + np.exp(1 + FRAME["x0"] / 2))), grade=RNG.integers(0, 3, 400)
)
links = sm.families.links


def on_edge(model, method="find_MLE"):
    with pytest.warns(pmlik.PmlikWarning, match="edge|does not determine"):
        return getattr(model, method)()


@pytest.mark.parametrize(
    ("family", "response", "link", "theirs"),
    [
        ("bernoulli", "y", None, sm.families.Binomial()),
        ("bernoulli", "y", "probit", sm.families.Binomial(links.Probit())),
        ("bernoulli", "y", "cloglog", sm.families.Binomial(links.CLogLog())),
        ("poisson", "count", None, sm.families.Poisson()),
    ],
)
def test_glms_match_statsmodels(family, response, link, theirs):
    ours = pmlik.regression(f"{response} ~ x0 + x1", FRAME, family, link=link).find_MLE()
    expected = smf.glm(f"{response} ~ x0 + x1", FRAME, family=theirs).fit(method="newton", tol=1e-12)
    assert ours.params.to_numpy() == pytest.approx(expected.params.to_numpy(), rel=1e-7)
    assert ours.cov.to_numpy() == pytest.approx(expected.cov_params().to_numpy(), rel=1e-5)
    assert (ours.log_likelihood, ours.aic) == pytest.approx((expected.llf, expected.aic))


def test_other_regressions_match_statsmodels():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    settings = {"method": "newton", "disp": False}
    for family, response, theirs in [
        ("negative_binomial", "count", smf.negativebinomial("count ~ x0", FRAME)),
        ("categorical", "grade", smf.mnlogit("grade ~ x0", FRAME)),
        ("ordered_logistic", "grade", OrderedModel(FRAME["grade"], FRAME[["x0"]], distr="logit")),
    ]:
        ours = pmlik.regression(f"{response} ~ x0", FRAME, family).find_MLE()
        assert ours.log_likelihood == pytest.approx(theirs.fit(**settings).llf, abs=1e-6), family


def test_many_rows_are_started_from_a_subsample_without_loss():
    rows = pd.DataFrame(cases.logistic_rows(60_000, [0.5, -1, 0.2]))
    ours, theirs = (
        pmlik.regression("y ~ x0 + x1 + x2", rows, "bernoulli").find_MLE(),
        smf.logit("y ~ x0 + x1 + x2", rows).fit(disp=False),
    )
    assert ours.params.to_numpy() == pytest.approx(theirs.params.to_numpy(), rel=1e-8)
    assert ours.se.to_numpy() == pytest.approx(theirs.bse.to_numpy(), rel=1e-6)


def test_an_ill_conditioned_polynomial_keeps_its_digits():
    """The reference solves the normal equations in exact fractions."""
    x, degree = np.linspace(-9, -3, 80), 9
    y = np.sin(x) + 0.003 * NOISE[:80]
    rows = [
        [Fraction(value) ** power for power in range(degree + 1)] + [Fraction(out)]
        for value, out in zip(x, y, strict=True)
    ]
    system = np.array(rows).T[:-1] @ np.array(rows)
    for at in range(degree + 1):
        system[at] /= system[at, at]
        system -= np.outer(system[:, at] * (np.arange(degree + 1) != at), system[at])
    formula = "y ~ " + " + ".join(f"I(x**{power})" for power in range(1, degree + 1))
    fit = pmlik.regression(formula, {"x": x, "y": y}).find_MLE()
    assert fit.params.to_numpy()[:-1] == pytest.approx(system[:, -1].astype(float), rel=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation(link):
    x = np.arange(1.0, 9)
    fit = on_edge(pmlik.regression("y ~ x", {"x": 1e6 * x, "y": x > 4.5}, "bernoulli", link=link))
    assert fit.params.to_dict() == {"Intercept": -np.inf, "x": np.inf}
    assert fit.log_likelihood == pytest.approx(0, abs=1e-8)


def test_what_a_limit_leaves_undetermined_is_nan():
    fit = on_edge(pmlik.iid([0] * 10, "negative_binomial"))
    assert fit.params.to_dict() == pytest.approx({"mu": 0, "alpha": np.nan}, nan_ok=True)
    assert fit.interval("alpha") == (0, np.inf)


def test_an_empty_level_leaves_the_other_estimates_right():
    frame = FRAME.assign(g=np.tile(list("abcd"), 100))
    frame["count"] *= frame["g"] != "b"
    fit = on_edge(pmlik.regression("count ~ g + x0", frame, "poisson"))
    rest = smf.poisson("count ~ g + x0", frame[frame["g"] != "b"]).fit(disp=False)
    assert fit.boundary == ("g[b]",)
    assert fit.params.drop("g[b]").to_numpy() == pytest.approx(rest.params.to_numpy(), rel=1e-6)
    assert fit.se.drop("g[b]").to_numpy() == pytest.approx(rest.bse.to_numpy(), rel=1e-5)


EVEN = np.linspace(-1, 1, 30)
TIGHT = [3, 4, 4, 5, 5, 5, 6, 6, 4, 5]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    ("data", "family", "expected"),
    [
        (EVEN, "student_t", {"nu": np.inf, "mu": 0, "sigma": EVEN.std()}),
        (TIGHT, "negative_binomial", {"mu": 4.7, "alpha": np.inf}),
        (TIGHT, "zero_inflated_poisson", {"psi": 1, "mu": 4.7}),
        ([0, 0, 0], "poisson", {"mu": 0}),
        (pd.Categorical(list("bbcbc"), list("abc")), "categorical", {"p[a]": 0, "p[b]": 0.6, "p[c]": 0.4}),
    ],
)
def test_limits_on_the_edge(data, family, expected, wrapped):
    model = pmlik.iid(data, family)
    fit = on_edge(pmlik.wrap(model.pymc) if wrapped else model)
    assert fit.params.to_dict() == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert fit.se[list(fit.boundary)].isna().all()


def test_a_start_on_a_plateau_does_not_stay_there():
    model = pmlik.iid(FRAME["count"], "negative_binomial")
    assert model.find_MLE(initvals={"alpha": 1e14}).params.to_numpy() == pytest.approx(
        model.find_MLE().params.to_numpy()
    )


@pytest.mark.parametrize(
    "family", ["normal", "gamma", "weibull", "cauchy", "laplace", "student_t", "uniform", "pareto"]
)
def test_data_with_no_spread_is_unbounded(family):
    with pytest.raises(pmlik.FitError, match="unbounded"):
        pmlik.iid([2.0] * 5, family).find_MLE()


def test_an_exact_fit_is_not_a_tiny_sigma():
    with pytest.raises(pmlik.FitError, match=r"unbounded.*sigma"):
        pmlik.regression("y ~ x", {"x": X, "y": 0.1 + 0.3 * X}).find_MLE()


def test_collinear_columns_are_named_and_priors_resolve_them():
    model = pmlik.regression("y ~ a + z + b", {"a": X, "z": Z, "b": 1.8 * X + 32, "y": NOISE})
    with pytest.raises(pmlik.FitError, match="Intercept, a, b are collinear"):
        model.find_MLE()
    assert np.isfinite(model.find_MAP().se).all()


def test_a_ridge_that_ends_on_edges_is_not_a_boundary():
    with pytest.raises(pmlik.FitError, match="Not identified"):
        pmlik.regression("y ~ (1|g)", {"y": X[:30], "g": range(30)}).find_MLE()


def test_least_absolute_deviations_match_a_linear_program():
    y, design = 1 + X + NOISE, np.c_[np.ones(201), X, Z]
    program = optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(3), bounds=(-1, 1))
    fit = pmlik.regression("y ~ x + z", {"x": X, "z": Z, "y": y}, "laplace").find_MLE()
    assert fit.params.to_numpy() == pytest.approx([*-program.eqlin.marginals, -program.fun / 201], rel=1e-8)


def test_the_lasso_gives_exact_zeros():
    design = np.linalg.qr(RNG.normal(size=(50, 6)))[0]
    scores = np.array([5, -4, 0.5, -1.9, 2.1, 0])
    rows = dict(zip("abcdef", design.T, strict=True)) | {"y": design @ scores}
    model = pmlik.regression(
        "y ~ 0 + a + b + c + d + e + f", rows, fixed={"sigma": 1}, priors=dict.fromkeys("abcdef", "Laplace(0, 0.5)")
    )
    for fit in (model.find_MAP(), pmlik.wrap(model.pymc).find_MAP()):
        assert fit.params.to_numpy() == pytest.approx([3, -2, 0, 0, 0.1, 0], rel=1e-7, abs=0)


def test_support_edges_are_exact():
    assert pmlik.iid(1e9 + X, "uniform").find_MLE().params.tolist() == [1e9 + X.min(), 1e9 + X.max()]
    y = np.exp(abs(X))
    fit = pmlik.iid(y, "pareto").find_MLE()
    assert fit.params.to_dict() == {"alpha": pytest.approx(1 / np.log(y / y.min()).mean()), "m": y.min()}
    assert fit.boundary == ()


def test_runners_up_are_reported():
    data = np.array([-20.0, -19.5, 4, 4.2, 4.5])
    fit = pmlik.iid(data, "cauchy", fixed={"beta": 0.5}).find_MLE(initvals={"alpha": -20})
    second = optimize.minimize_scalar(lambda at: -stats.cauchy.logpdf(data, at, 0.5).sum(), bounds=(-21, -18))
    assert fit.params["alpha"] == pytest.approx(4.2, abs=0.1)
    assert fit.runners_up.iloc[0].tolist() == pytest.approx([fit.log_likelihood + second.fun, second.x], abs=1e-4)
    assert fit.path["alpha"].iloc[-1] == fit.params["alpha"]


def test_an_angle_near_pi_is_no_edge():
    y = np.angle(-np.exp(0.3j * X))
    fit = pmlik.iid(y, "von_mises").find_MLE()
    assert fit.params["mu"] == pytest.approx(stats.circmean(y, np.pi, -np.pi))


def test_pymcs_optimiser_is_verified_and_corrected(uncompiled):
    model = pmlik.regression("y ~ x0", FRAME, "bernoulli")
    theirs = pm.find_MAP(model=model.pymc, jitter=False, return_inferencedata=True, progressbar=False, tol=1e-12)
    assert model.find_MAP().params["x0"] == pytest.approx(theirs["posterior"]["x0"].item(), rel=1e-5)
    with pytest.warns(pmlik.PmlikWarning, match="pm.find_MAP stopped"):
        fit = model.find_MAP(method="L-BFGS-B", initvals={"x0": 9}, maxiter=1)
    assert fit.params["x0"] == pytest.approx(model.find_MAP().params["x0"])


def test_angles_around_pi_and_tight_ones_have_right_errors():
    assert pmlik.iid([3.1, -3.1, 3, -3], "von_mises").find_MLE().se["mu"] == pytest.approx(0.0522, rel=0.01)
    assert pmlik.iid([3.1, -3.1, 3, -3.05, 3.05], "von_mises").sample(random_seed=0)["posterior"]["mu"].std() < 0.2
    fit = pmlik.iid(1e-5 * X, "von_mises").find_MLE()
    assert fit.params["kappa"] == pytest.approx(1e10 / X.var(), rel=1e-6)
    assert fit.se["kappa"] == pytest.approx(fit.params["kappa"] * np.sqrt(2 / 201), rel=1e-5)


def test_a_truncated_shape_may_run_to_zero():
    y = 1 + np.random.default_rng(1).pareto(3, 50)
    fit = on_edge(pmlik.iid(y, "gamma", truncation=(1, None)))
    limit = optimize.minimize_scalar(lambda b: (np.log(y * special.exp1(b)) + b * y).sum(), bounds=(0.1, 5))
    assert (fit.params["alpha"], fit.log_likelihood) == pytest.approx((0, -limit.fun), abs=1e-6)


def test_default_priors_can_conflict_with_new_data():
    """Far from the first data, the highest peak explains the new rows as noise around the old mean."""
    model = pmlik.iid(X, "normal", priors={"sigma": "HalfCauchy(1)"}).with_data(60 + X[:5])
    stale = model.priors["mu"].arguments
    grid = np.linspace(-5, 65, 1401)[:, None], np.geomspace(0.2, 200, 1000)
    heights = model.log_likelihood({"mu": grid[0], "sigma": grid[1]}) + stats.halfcauchy.logpdf(grid[1])
    heights += stats.norm.logpdf(grid[0], stale["mu"], stale["sigma"])
    assert model.find_MAP().params["mu"] == pytest.approx(grid[0][heights.max(axis=1).argmax(), 0], abs=0.05)
    assert not pmlik.iid(X, "normal").with_data(60 + X[:5]).find_MAP().validity.only_maximum
