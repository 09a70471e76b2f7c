"""Formulas that would be read as something else, text that is no factor, and terms that look at other rows."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pmlik

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.exponential(2, 120) + 1, "z": RNG.uniform(1, 2, 120), "g": np.arange(120) % 8})
FRAME["kind"] = RNG.choice(["red", "green", "blue"], 120)
FRAME["y"] = FRAME["x"] + RNG.normal(0, 0.1, 8)[FRAME["g"]] * FRAME["x"] ** 2 + RNG.normal(size=120)
TOP = FRAME.nlargest(8, "x")

SPELLINGS = {
    **{f"y ~ x + {t}": "I(x**2)" for t in ("x**2", "x^2", "x*x", "x:x", "I(x^2)", "{x^2}", "x*z*x", "x**2:kind")},
    **{f"y ~ x + ({t})": "I(x**2)" for t in ("x**2|g", "1 + x + x^2||g", "0 + x*x|g", "I(x^2)|g")},
    "y ~ x**3": "I(x**3)",
    "y ~ x**0.5": "I(x**0.5)",
    "y ~ x**(1/2)": "I(x**(1 / 2))",
    "y ~ x**-1": "as in I(x**2)",
    "y ~ 2^x": "I(2**x)",
    "y ~ log(x)**2": "I(log(x)**2)",
    "y ~ log(x^2)": "log(x**2)",
    "y ~ I(x^2 + z)": "I(x**2 + z)",
    "y ~ (x - 1)**2": "I((x - 1)**2)",
    "y ~ (x - z)^2": "I((x - z)**2)",
    "y ~ `a b`**2": "I(`a b`**2)",
    "y ~ 1/x": "I(1 / x)",
    "y ~ x/10": "I(x / 10)",
    "y ~ x/z": "I(x / z)",
    "y ~ x + (log(x)/z|g)": "I(log(x) / z)",
    "y ~ 2*x": "I(2 * x)",
    "y ~ x - z": "I(... - z)",
    "y ~ x - 3": "I(... - 3)",
    "y**2 ~ x": "I(y**2)",
    "y - z ~ x": "I(y - z)",
    "I(y^2) ~ x": "I(y**2)",
}


@pytest.mark.parametrize("formula", SPELLINGS)
def test_arithmetic_outside_code_is_refused_with_its_spelling(formula):
    with pytest.raises(pmlik.InputError, match=re.escape(SPELLINGS[formula])):
        pmlik.regression(formula, FRAME)


def test_so_it_is_in_another_parameters_formula():
    with pytest.raises(pmlik.InputError, match=re.escape("I(x**2)")):
        pmlik.regression("y ~ x", FRAME, formulas={"sigma": "~ x + x^2"})


@pytest.mark.parametrize(
    "terms", ["(x + z)**2", "(x + z + kind)**2 - x:z", "(x + z)*(x + z)", "kind/x", "x - 1", "I((x > 2) ^ (z > 1.5))"]
)
def test_the_operators_keep_their_meaning_for_terms(terms):
    ours, theirs = pmlik.regression(f"y ~ {terms}", FRAME).find_MLE(), smf.ols(f"y ~ {terms}", FRAME).fit()
    assert ours.log_likelihood == pytest.approx(theirs.llf)


@pytest.mark.parametrize("code", ["x**2", "x * z", "x + z", "x - z", "x / 2"])
def test_code_in_an_uncorrelated_group_term_is_its_column(code):
    frame = FRAME.assign(computed=FRAME.eval(code))
    models = [pmlik.regression(f"y ~ x + (1 + {term}||g)", frame) for term in (f"{{{code}}}", "computed")]
    values = [model.log_likelihood(dict(zip(model.priors, [0, 1, 0.5, 0.2, 1], strict=True))) for model in models]
    assert values[0] == pytest.approx(values[1])


DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y-%m", "%m/%Y", "%d %b %Y", "%B %d, %Y", "%b-%y"),
    *("%d-%b-%y", "%d%b%Y", "%d-%b", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%MZ", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y"),
]


@pytest.mark.parametrize("form", DATE_FORMATS)
def test_dates_as_text_are_a_factor_only_if_asked(form):
    frame = FRAME.assign(**{"first day": (pd.Timestamp("2023-11-05") + FRAME["g"] * pd.Timedelta(days=40))})
    frame["first day"] = frame["first day"].dt.strftime(form).mask(frame.index == 0, "unknown")
    with pytest.raises(pmlik.InputError, match=r"holds dates.*C\(`first day`\)"):
        pmlik.regression("y ~ x:`first day`", frame)
    means = frame.groupby("first day")["y"].mean()
    assert pmlik.regression("y ~ 0 + C(`first day`)", frame).find_MLE().params[:-1].tolist() == pytest.approx(
        means.tolist()
    )


@pytest.mark.parametrize(
    "levels", ["May June", "10-20 20-30", "T1 T2", "1:10 1:20", "1/2 3/4", "Mon Tue", "1.2.3 1.2.4", "marker12 decoy10"]
)
def test_text_that_only_resembles_dates_is_a_factor(levels):
    frame = FRAME.assign(kind=levels.split() * 60)
    assert pmlik.regression("y ~ kind", frame).find_MLE().log_likelihood == pytest.approx(
        smf.ols("y ~ kind", frame).fit().llf
    )


READING_OTHER_ROWS = [
    *("I(x > x.mean())", "I(x.clip(upper=x.quantile(0.95)))", "I(x / x.max())", "I(x - np.median(x))", "x.rank()"),
    *("x.shift(fill_value=0)", "x.cumsum()", "np.cumsum(x)", "np.maximum.accumulate(x)", "x.apply('cumsum')"),
    *("I(x / (x @ x))", "I(x + np.arange(120))", "{x.groupby(g).transform('mean')}", "scale(x - x.min())"),
    *("I(x / len(x))", "I(x - x[0])", "{kind.cat.codes}", "np.isin(g, x.round())", "I(center(x) * center(x))"),
    *("minimum(x, x.quantile(0.99))", "C(x > x.median())", "np.digitize(x, np.quantile(x, [0.5]))"),
]


@pytest.mark.parametrize("term", READING_OTHER_ROWS)
def test_a_term_that_reads_other_rows_is_for_its_own_rows_only(term):
    model = pmlik.regression(f"y ~ {term}", FRAME)
    fit = model.find_MLE()
    assert model.predict(fit)["mean"].mean() == pytest.approx(FRAME["y"].mean())
    for use in (
        lambda: model.predict(fit, TOP),
        lambda: model.with_data(FRAME[::-1]),
        lambda: model.with_data(dd.from_pandas(FRAME, 2)),
        lambda: pmlik.regression(f"y ~ {term}", dd.from_pandas(FRAME, 2)),
    ):
        with pytest.raises(pmlik.InputError, match="depends on the other rows"):
            use()


@pytest.mark.parametrize("formula", ["y ~ x + (0 + I(x - x.mean())|g)", "I(y - y.mean()) ~ x"])
def test_so_it_is_in_a_group_term_and_in_the_response(formula):
    with pytest.raises(pmlik.InputError, match="depends on the other rows"):
        pmlik.regression(formula, FRAME).with_data(FRAME[:60])


ROWWISE = [
    *("np.tanh(x)", "np.where(x > 3, x, 0)", "x.clip(upper=5)", "np.clip(x, 2, z * 3)", "I(x.round() % 2)"),
    *("kind.isin(['red', 'blue'])", "kind.str.startswith('r')", "I((kind == 'red') & (x > 2))", "np.sin(np.pi * x)"),
    *("x.apply(lambda x: x**2)", "np.digitize(x, [2, 4])", "np.select([x > 4, x > 2], [2, 1], 0)", "{center(x)**2}"),
    *("scale(np.arctan(x))", "scale(x, center=x.median())", "poly(x, 2)[:, 1]"),
]


@pytest.mark.parametrize("term", ROWWISE)
def test_a_rowwise_term_works_on_new_rows_and_in_partitions(term):
    model = pmlik.regression(f"y ~ {term}", FRAME)
    fit = model.find_MLE()
    pd.testing.assert_frame_equal(model.predict(fit, TOP), model.predict(fit).loc[TOP.index])
    spread = pmlik.regression(f"y ~ {term}", dd.from_pandas(FRAME, 3))
    pd.testing.assert_series_equal(spread.find_MLE().params, fit.params)
