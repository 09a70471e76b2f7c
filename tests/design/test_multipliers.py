"""se, precision and exposure."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import optimize, stats

import pmlik
from pmlik import storage

RNG, N = np.random.default_rng(0), 120
ROWS = pd.DataFrame({"x": RNG.normal(size=N), "se": np.exp(RNG.normal(-1, 1, N)), "g": np.arange(N) % 5})
ROWS["y"] = 3 + ROWS.x + RNG.normal(size=5)[ROWS.g] + RNG.normal(0, ROWS.se)
ROWS["w"], ROWS["t"], ROWS["k"] = ROWS.se**-2, RNG.uniform(10, 900, N), RNG.integers(1, 4, N)
ROWS["count"] = RNG.poisson(ROWS.t * np.exp(0.3 * ROWS.x - 4))
NEW = pd.DataFrame({"x": [0.0, 2.0], "w": [1.0, 25.0], "se": [1.0, 0.2], "t": [1.0, 100.0]})


@pytest.mark.parametrize("rows", [7, N])  # with many, stand-ins take their place
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_precision_is_weighted_least_squares(rows, unit):
    data, new = (frame.assign(w=frame.w * unit) for frame in (ROWS.head(rows), NEW))
    model, expected = pmlik.regression("y ~ x", data, precision="w"), smf.wls("y ~ x", data, weights=data.w).fit()
    fit = model.find_MLE()
    assert (*fit.params, fit.log_likelihood) == approx((*expected.params, np.sqrt(expected.ssr / rows), expected.llf))
    assert tuple(fit.interval("x")) == approx(tuple(expected.conf_int().loc["x"]))
    table = pd.concat(expected.get_prediction(new.loc[[at]], weights=w).summary_frame() for at, w in new.w.items())
    assert model.predict(fit, new[["x"]]).to_numpy() == approx(table.filter(regex="mean$|mean_ci").to_numpy())
    assert model.predict(fit, new, kind="response").to_numpy()[:, 1:] == approx(table.filter(like="obs").to_numpy())


def test_many_rows_of_several_precisions_are_reduced_to_a_few():
    for formula in ("y ~ x", "y ~ 1 + (1|g)"):
        assert len(pmlik.regression(formula, ROWS, precision="w").source.data.rows.reduced) <= 20


def test_with_frequencies_partitions_and_a_lognormal_response():
    repeated = ROWS.loc[ROWS.index.repeat(ROWS.k)].reset_index()
    expected = smf.wls("y ~ x", repeated, weights=repeated.w).fit().llf
    for data in (ROWS, dd.from_pandas(ROWS, npartitions=3)):
        assert pmlik.regression("y ~ x", data, precision="w", weights="k").find_MLE().log_likelihood == approx(expected)
    fit = pmlik.regression("exp(y) ~ x", repeated, "lognormal", precision="w").find_MLE()
    assert fit.log_likelihood == approx(expected - repeated.y.sum())


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_known_errors_give_the_inverse_variance_mean(unit):
    model, mean, error = pmlik.iid(ROWS.y * unit, "normal", se=ROWS.se * unit), ROWS.w @ ROWS.y, ROWS.w.sum() ** -0.5
    fit, ends = model.find_MLE(), stats.norm.interval(0.95, mean * error**2, error)
    assert list(fit.params.index) == ["mu"] and np.divide(tuple(fit.interval("mu")), unit) == approx(ends)
    assert float(model.sample(random_seed=0)["posterior"]["mu"].std()) / unit == approx(error, rel=0.05)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(("group", "option"), [("study", "se"), ("g", "se"), ("g", "precision")])
def test_a_meta_analysis_and_weighted_groups(group, option, reml):
    rows = ROWS.assign(study=range(N), precision=ROWS.w)
    design, same = np.c_[np.ones(N), rows.x], np.equal.outer(*[rows[group].to_numpy()] * 2)

    def deviance(logs):
        sigma = np.exp(logs[1]) if option == "precision" else 1
        inverse = np.linalg.inv(np.exp(2 * logs[0]) * same + np.diag((sigma * rows.se) ** 2))
        information = design.T @ inverse @ design
        residuals = rows.y - design @ np.linalg.solve(information, design.T @ inverse @ rows.y)
        penalty = reml * np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        return residuals @ inverse @ residuals + penalty + N * np.log(2 * np.pi)

    best = optimize.minimize(deviance, np.zeros(1 + (option == "precision")))
    fit = pmlik.regression(f"y ~ x + (1|{group})", rows, **{option: option}).find_MLE(reml=reml)
    assert fit.params.to_numpy()[2:] == approx(np.exp(best.x), rel=1e-4)
    assert reml or fit.log_likelihood == approx(-best.fun / 2)


def test_censored_student_t_rows_here_in_pymc_and_in_a_file(tmp_path):
    model = pmlik.regression("y ~ x", ROWS, "student_t", se=ROWS.se.to_numpy(), event=ROWS.k < 3)
    pmlik.save(model, tmp_path / "m.nc")
    model, each = pmlik.load(tmp_path / "m.nc").model, stats.t(4, 3 + ROWS.x, ROWS.se)
    expected = np.where(ROWS.k < 3, each.logpdf(ROWS.y), each.logsf(ROWS.y)).sum()
    assert model.log_likelihood({"Intercept": 3, "x": 1, "nu": 4}) == approx(expected)
    logp = (exported := model.pymc).compile_logp(exported.observed_RVs, mode="FAST_COMPILE")
    assert logp({"Intercept": 3.0, "x": 1.0, "nu_log__": np.log(4)}) == approx(expected)


def test_replicates_quantiles_new_data_and_the_recipe_use_each_rows_error():
    model = pmlik.regression("y ~ x", ROWS.head(9), se="se").with_data(ROWS)
    fit, draws = model.find_MLE(), model.sample(500, random_seed=0)
    assert fit.params.to_numpy() == approx(smf.wls("y ~ x", ROWS, weights=ROWS.w).fit().params)
    means, quantiles = (model.predict(fit, NEW, **asked)["mean"] for asked in ({}, {"quantile": 0.9}))
    assert (quantiles - means).to_numpy() == approx(stats.norm.ppf(0.9) * NEW.se)
    spread = model.predict(draws, NEW[["x"]], kind="response", se=7, draws=True, random_seed=0).std()
    assert float(spread) == approx(7, rel=0.05)
    exec(storage.recipe(model), names := {"data": ROWS})
    assert names["model"].find_MLE().log_likelihood == approx(fit.log_likelihood)


def test_jeffreys_prior_knows_the_exposure():
    draws = pmlik.iid([2, 0, 3], "poisson", exposure=[10, 5, 25], priors="jeffreys").sample(random_seed=0)
    assert float(draws["posterior"]["mu"].mean()) == approx(5.5 / 40, rel=0.03)
    rows = {"y": [2, 0, 3], "t": [10, 5, 25]}
    fit = pmlik.regression("y ~ 1", rows, "poisson", exposure="t", priors="jeffreys").find_MAP()
    assert np.exp(fit.params.item()) == approx(5.5 / 40)


def test_exposure_in_a_regression():
    expected = smf.poisson("count ~ x", ROWS, exposure=ROWS.t).fit(disp=0)
    for data in (dd.from_pandas(ROWS, npartitions=2), ROWS):
        fit = (model := pmlik.regression("count ~ x", data, "poisson", exposure="t")).find_MLE()
        assert (*fit.params, fit.log_likelihood) == approx((*expected.params, expected.llf))
    assert model.predict(fit, NEW)["mean"].to_numpy() == approx(expected.predict(NEW, exposure=NEW.t))
    assert model.predict(fit, NEW[["x"]], exposure=1)["mean"].to_numpy() == approx(expected.predict(NEW))


def test_exposure_in_a_sample():
    model, rate = pmlik.iid(ROWS["count"], "poisson", exposure=ROWS.t), ROWS["count"].sum() / ROWS.t.sum()
    assert model.predict(model.find_MLE(), exposure=[1, 50])["mean"].to_numpy() == approx([rate, 50 * rate])
    logp = (exported := model.pymc).compile_logp(exported.observed_RVs, mode="FAST_COMPILE")
    assert logp({"mu_log__": -4.0}) == approx(stats.poisson.logpmf(ROWS["count"], ROWS.t * np.exp(-4)).sum())


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("normal", {"se": "se", "precision": "w"}, "not both"),
        ("normal", {"se": "se", "priors": {"sigma": "HalfNormal(1)"}}, "place of sigma"),
        ("normal", {"se": "se", "fixed": {"sigma": 2}}, "place of sigma"),
        ("normal", {"se": "se", "formulas": {"sigma": "~ x"}}, "place of sigma"),
        ("normal", {"se": 0}, "above 0"),
        ("normal", {"precision": "x"}, "above 0"),
        ("normal", {"precision": np.inf}, "finite"),
        ("poisson", {"precision": "w"}, "not in poisson"),
        ("poisson", {"exposure": "g"}, "above 0"),
        ("poisson", {"exposure": "t", "link": "identity"}, "log link"),
        ("normal", {"exposure": "t"}, "log link"),
    ],
)
def test_refusals(family, options, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.regression("count ~ x", ROWS, family, **options)


def test_refusals_of_new_rows():
    fit = (model := pmlik.regression("y ~ x", ROWS, precision="w")).find_MLE()
    for attempt, message in [
        (lambda: model.predict(fit, NEW[["x"]], kind="response"), "each new row's precision"),
        (lambda: model.predict(fit, NEW, se=1), "without se"),
        (lambda: model.with_data(ROWS, se="se", precision=None), "another model"),
        (lambda: pmlik.likelihood_ratio_test(pmlik.regression("y ~ 1", ROWS), model), "not nested"),
        (lambda: pmlik.iid(ROWS.y, "normal", exposure=ROWS.t), "mean of a count"),
    ]:
        with pytest.raises(pmlik.InputError, match=message):
            attempt()


def test_the_default_for_sigma_follows_the_precisions_unit():
    models = (pmlik.regression("y ~ x", ROWS, precision=ROWS.w * unit) for unit in (1e-8, 1e8))
    small, large = (model.priors["sigma"].arguments["sigma"] for model in models)
    assert large / small == approx(1e8, rel=1e-4)
