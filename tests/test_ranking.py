import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import pmlik
from tests import cases

FRAME = pd.DataFrame(cases.logistic_rows(300, [0.8, 0.1, 0.1])).assign(g=np.arange(300) // 10)
COUNTS = cases.sample("negative_binomial")


def logit(formula, **options):
    return pmlik.regression(formula, FRAME, "bernoulli", **options)


def test_one_sample_under_several_families():
    y = cases.sample("gamma", 2001)
    table = pmlik.rank(y, ["normal", "gamma", "exponential"])
    assert list(table.index) == ["gamma", "normal", "exponential"]
    assert table.loc["normal", "aic"] == pytest.approx(4 - 2 * stats.norm.logpdf(y, y.mean(), y.std()).sum())
    assert table.loc["exponential", "bic"] == pytest.approx(np.log(2001) + 2 * 2001 * (np.log(y.mean()) + 1))


def test_loo_and_wrapped_models():
    table = pmlik.rank({"none": logit("y ~ 1"), "x0": pmlik.wrap(logit("y ~ x0").pymc)}, loo=True, random_seed=0)
    assert list(table.index) == ["x0", "none"]
    assert table["elpd_loo"].to_numpy() == pytest.approx(-table["aic"].to_numpy() / 2, abs=0.5)


def test_weights_and_order_do_not_make_data_differ():
    values, counts = np.unique(COUNTS, return_counts=True)
    table = pmlik.rank({"rows": pmlik.iid(COUNTS, "poisson"), "tally": pmlik.iid(values, "poisson", weights=counts)})
    assert table["delta_aic"].max() == pytest.approx(0, abs=1e-8)
    deviance = -2 * stats.poisson.logpmf(COUNTS, COUNTS.mean()).sum()
    for name in ("rows", "tally"):  # the BIC counts observations, not lines of the tally
        assert table.loc[name, ["aic", "bic"]].tolist() == pytest.approx([deviance + 2, deviance + np.log(len(COUNTS))])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: pmlik.iid(COUNTS, "normal"), "mass function and b is a density"),
        (lambda: pmlik.iid(COUNTS[1:], "poisson"), "different observed values"),
        (lambda: pmlik.iid(COUNTS, "poisson", event=COUNTS < 9), "different observed values"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        pmlik.rank({"a": pmlik.iid(COUNTS, "poisson"), "b": other()})


def test_a_model_with_no_mle_comes_last_with_its_reason():
    with pytest.warns(pmlik.PmlikWarning, match="twice"):
        table = pmlik.rank({"twice": logit("y ~ x0 + I(2 * x0)"), "once": logit("y ~ x0")})
    assert "collinear" in table["note"].iloc[-1]


def test_a_likelihood_ratio_test_is_statsmodels():
    small, large = (smf.logit(formula, FRAME).fit(disp=False).llf for formula in ("y ~ x0", "y ~ x0 + x1 + x2"))
    found = pmlik.likelihood_ratio_test(logit("y ~ x0"), logit("y ~ x0 + x1 + x2"))
    assert (found.statistic, found.p_value) == pytest.approx(
        (2 * (large - small), stats.chi2.sf(2 * (large - small), 2))
    )
    assert (found.df, found.on_boundary) == (2, ())


def test_a_null_on_a_boundary_halves_the_p_value():
    found = pmlik.likelihood_ratio_test(pmlik.iid(COUNTS[:15], "poisson"), pmlik.iid(COUNTS[:15], "negative_binomial"))
    assert found.on_boundary == ("alpha",)
    y, mu = COUNTS[:15], COUNTS[:15].mean()  # the MLE of the mean in both families
    best = optimize.minimize_scalar(lambda n: -stats.nbinom.logpmf(y, n, n / (n + mu)).sum(), bounds=(0.1, 100))
    statistic = 2 * (-best.fun - stats.poisson.logpmf(y, mu).sum())
    assert (found.statistic, found.p_value) == pytest.approx((statistic, stats.chi2.sf(statistic, 1) / 2))
    assert pmlik.likelihood_ratio_test(logit("y ~ x0"), logit("y ~ x0 + (1|g)")).on_boundary == (
        "the sd of Intercept|g",
    )


@pytest.mark.parametrize(
    "pair",
    [
        lambda: (logit("y ~ x1"), logit("y ~ x0 + x2")),
        lambda: (logit("y ~ x0 + x1"), logit("y ~ x0")),
        lambda: (logit("y ~ x0", link="probit"), logit("y ~ x0 + x1")),
        lambda: (pmlik.iid(FRAME["x0"], "logistic"), pmlik.iid(FRAME["x0"], "student_t")),
    ],
)
def test_models_that_are_not_nested_are_refused(pair):
    with pytest.raises(pmlik.InputError, match="not nested"):
        pmlik.likelihood_ratio_test(*pair())


def test_one_family_object_needs_no_list():
    assert list(pmlik.rank([1, 2, 4], pmlik.families.find_family("poisson")).index) == ["poisson"]
