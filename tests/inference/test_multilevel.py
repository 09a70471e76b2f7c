import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import pmlik
from pmlik.density.marginal import LAPLACE, with_rule
from tests import cases
from tests.lengths import long_except

RNG = np.random.default_rng(1)
FRAME = pd.DataFrame({"g": np.arange(360) // 12, "h": RNG.integers(0, 8, 360), "x": RNG.normal(size=360)})
EFFECTS = RNG.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.4]], 30)[FRAME["g"]]
ETA = 0.5 + EFFECTS[:, 0] + (0.7 + EFFECTS[:, 1]) * FRAME["x"]
FRAME = FRAME.assign(
    y=ETA + RNG.normal(size=8)[FRAME["h"]] + RNG.normal(size=360), hit=RNG.binomial(1, special.expit(ETA))
)


def wrapped(model):
    exported = model.pymc
    return pmlik.wrap(exported, latent=[rv.name for rv in exported.free_RVs if rv.name.endswith("_offset")])


def test_random_slopes_match_mixedlm():
    ours = pmlik.regression("y ~ x + (1 + x|g)", FRAME).find_MLE()
    theirs = smf.mixedlm("y ~ x", FRAME, groups="g", re_formula="~x").fit(reml=False, method="bfgs", gtol=1e-9)
    sd = np.sqrt(np.diag(theirs.cov_re))
    expected = [*theirs.fe_params, *sd, theirs.cov_re.iloc[0, 1] / sd.prod(), np.sqrt(theirs.scale)]
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-7)
    assert ours.params.to_numpy() == pytest.approx(expected, rel=1e-4)
    assert ours.se[:2].to_numpy() == pytest.approx(theirs.bse_fe.to_numpy(), rel=1e-3)
    assert ours.derived["estimate"].to_numpy() == pytest.approx(
        np.ravel(list(theirs.random_effects.values())), abs=1e-4
    )


@pytest.mark.parametrize("terms", ["(1|g) + (1|h)", "(1|h/g)", "(1 + x||g)"])
def test_several_terms_give_the_exact_normal_likelihood(terms):
    model = pmlik.regression(f"y ~ x + {terms}", FRAME)
    same = {name: FRAME[name].to_numpy()[:, None] == FRAME[name].to_numpy() for name in "gh"}
    parts = {"sd(g)": same["g"], "sd(h)": same["h"], "sd(h:g)": same["g"] & same["h"], "sigma": np.eye(360)}
    parts["sd(x|g)"] = same["g"] * np.outer(FRAME["x"], FRAME["x"])
    fit = model.find_MLE()

    def exact(point):
        cov = sum(point[name] ** 2 * part for name, part in parts.items() if name in point)
        return stats.multivariate_normal.logpdf(FRAME["y"], point["Intercept"] + point["x"] * FRAME["x"], cov)

    assert fit.log_likelihood == pytest.approx(exact(fit.params), abs=1e-8)
    assert model.log_likelihood(fit.params * 1.3) == pytest.approx(exact(fit.params * 1.3), abs=1e-8)
    assert all(
        exact(fit.params + side * 0.02 * fit.se * (fit.se.index == name)) < fit.log_likelihood
        for name in fit.se.index
        for side in (-1, 1)
    )


@pytest.mark.parametrize(
    "name", long_except(["student_t", "weibull", "zero_inflated_poisson", "categorical", "ordered_logistic"], "weibull")
)
def test_laplaces_method_matches_the_wrapped_pymc_model(name):
    model = cases.regression(name, "y ~ x + (1|site)")
    point, rough = model.find_MAP().params, with_rule(model.source.posterior, LAPLACE)
    theirs = wrapped(model).source.posterior
    found = [each.value(each.space.locate(point)[None])[0] for each in (rough, theirs)]
    assert found[0] == pytest.approx(found[1], abs=1e-7)


def test_a_scale_a_millionth_of_the_groups():
    y = 1e3 * np.arange(10.0).repeat(5) + 1e-3 * np.tile(np.arange(-2, 3), 10)
    fit = pmlik.regression("y ~ (1|g)", {"y": y, "g": np.arange(50) // 5}).find_MLE()
    assert fit.params.tolist() == pytest.approx([4500, y.std(), 1e-3 * np.sqrt(2.5)])


def test_a_kinked_family_has_a_posterior_but_no_estimate():
    model = cases.regression("laplace", "y ~ (1|site)")
    with pytest.raises(pmlik.FitError, match="Use sample"):
        model.find_MLE()
    assert model.sample(random_seed=0)["posterior"]["sd(site)"].mean() > 0.3


def test_a_group_scale_of_zero_is_a_boundary():
    y = np.tile(RNG.normal(size=10), 6)
    with pytest.warns(pmlik.PmlikWarning, match=r"sd\(g\) = 0"):
        fit = pmlik.regression("y ~ (1|g)", {"y": y, "g": np.arange(60) // 10}).find_MLE()
    assert fit.params.to_dict() == pytest.approx({"Intercept": y.mean(), "sd(g)": 0, "sigma": y.std()})
    assert fit.se["Intercept"] == pytest.approx(y.std() / np.sqrt(60), rel=1e-4)
    assert fit.interval("sd(g)")[0] == 0


# Rubin (1981), "Estimation in parallel randomized experiments".
SCHOOLS = {"y": [28.0, 8, -3, 7, -1, 1, 18, 12], "se": [15.0, 10, 16, 11, 9, 11, 10, 18], "school": range(8)}


def schools():
    options = {"formulas": {"sigma": "~ 0 + log(se)"}, "fixed": {"sigma_log(se)": 1}}
    return pmlik.regression(
        "y ~ (1|school)", SCHOOLS, priors={"Intercept": "Normal(0, 5)", "sd(school)": "HalfCauchy(5)"}, **options
    )


@pytest.mark.parametrize("method", long_except(["auto", "nuts"], "auto"))
def test_eight_schools_has_no_divergences(method):
    tau = np.linspace(0.005, 80, 8000)
    covs = np.eye(8) * (np.square(SCHOOLS["se"]) + tau[:, None, None] ** 2) + 25
    logs = -(np.linalg.solve(covs, np.array(SCHOOLS["y"])) @ SCHOOLS["y"] + np.linalg.slogdet(covs)[1]) / 2
    mass = special.softmax(logs + stats.halfcauchy.logpdf(tau, scale=5))
    tree = schools().sample(random_seed=1, method=method)
    assert not tree["sample_stats"]["diverging"].any()
    for cut in (0.5, 3, 8):
        assert (tree["posterior"]["sd(school)"] < cut).mean() == pytest.approx(mass[tau < cut].sum(), abs=0.035)


@pytest.mark.long
@pytest.mark.parametrize("formula", ["hit ~ x + (1 + x|g)", "hit ~ x + (1|g) + (1|h)"])
def test_the_joint_density_is_pymcs(formula):
    model = pmlik.regression(formula, FRAME, "bernoulli")
    ours = model.sample(random_seed=1)["posterior"]
    theirs = pmlik.wrap(model.pymc).sample(random_seed=1)["posterior"]
    for name, values in ours.data_vars.items():
        sd = theirs[name].std(["chain", "draw"])
        assert (abs(values.mean(["chain", "draw"]) - theirs[name].mean(["chain", "draw"])) < 0.2 * sd).all(), name
        assert (abs(values.std(["chain", "draw"]) / sd - 1) < 0.15).all(), name


def test_compare_shows_the_joint_mode():
    table = pmlik.regression("y ~ x + (1|g)", FRAME).compare(random_seed=1).table.loc["sd(g)"]
    assert table["joint_mode"] < table["map"] < table["mean"]
    assert "no joint mode" in repr(schools().compare(random_seed=1))


@pytest.mark.long
def test_errors_at_a_limit_are_the_limiting_models():
    rng, g = np.random.default_rng(1), np.arange(120) // 8
    rows = {"g": g, "y": rng.normal(size=15)[g] + rng.uniform(-2, 2, 120)}
    with pytest.warns(pmlik.PmlikWarning, match="nu = inf"):
        found = pmlik.regression("y ~ (1|g)", rows, "student_t").find_MLE().se.drop("nu")
    assert found.to_numpy() == pytest.approx(pmlik.regression("y ~ (1|g)", rows).find_MLE().se.to_numpy(), rel=1e-4)
