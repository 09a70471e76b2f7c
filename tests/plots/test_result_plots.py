import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import interpolate, stats

import pmlik
from pmlik import plots

HOSTILE = ["<b>", r"$\oops$", "_under", "größe"]


@pytest.fixture(scope="module")
def washout(logistic):
    return logistic.washout(sizes=[50, 150, 400], orderings=3, random_seed=0)


@pytest.fixture(scope="module")
def comparison(logistic):
    return logistic.compare(random_seed=0)


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_the_forest_places_each_estimate(comparison):
    [axes] = comparison.plot("age").axes
    row, points = comparison.table.loc["age"], [each.get_xdata() for each in axes.lines]
    assert np.concatenate(points[1::2]) == pytest.approx(row[["mle", "map", "laplace", "mean"]].to_numpy())
    assert points[-2] == pytest.approx(row[["low", "high"]].to_numpy())


def test_a_variables_name_selects_all_of_its_labels(comparison):
    assert titles(comparison.plot(["party", "age"])) == ["party[green]", "party[red]", "age"]


def test_influence_shows_the_measures_their_limits_and_the_forecast(washout, line, drawn_text):
    figure = washout.plot("age")
    [axes], own, needed = figure.axes, washout.data.sel(parameter="age"), washout.forecast().loc["age"]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert line(axes, "|shift|, in posterior sds")[1] == pytest.approx(np.median(abs(own["shift"]), axis=1))
    assert line(axes, "weight: share of precision")[1] == pytest.approx(np.median(own["weight"], axis=1))
    assert any(list(each.get_xdata()) == [needed["low"], needed["high"]] for each in axes.lines)
    assert washout.size < needed["high"] < axes.get_xlim()[1]
    assert "band: row order only" in drawn_text(figure)


def test_estimates_end_at_the_fit_to_all_rows(washout, logistic, line):
    [axes] = washout.plot("age", "estimates").axes
    assert line(axes, "MLE")[:, -1] == pytest.approx([400, logistic.find_MLE().params["age"]])
    assert line(axes, "MAP")[:, -1] == pytest.approx([400, logistic.find_MAP().params["age"]])


def test_densities_show_the_most_affected_and_say_so(washout, voters, line, drawn_text):
    figure = washout.plot(kind="densities")
    assert titles(figure)[0] == "age"
    assert "Showing 3 of 4 parameters: those that the prior affects most." in drawn_text(figure)
    x, prior = line(figure.axes[-3], "prior")
    assert prior == pytest.approx(stats.norm.pdf(x, 0, 0.01), abs=0.01)  # of a peak of 40
    slopes, parties = np.linspace(x[0], x[-1], 9), pd.get_dummies(voters["party"], dtype=float)
    fits = [sm.GLM(voters["vote"], parties, sm.families.Binomial(), offset=b * voters["age"]).fit() for b in slopes]
    profile = np.exp(interpolate.CubicSpline(slopes, [fit.llf for fit in fits])(x))
    # The area between the curves. The posterior's is a smoothing of draws, so it is the rougher.
    for name, curve, most in (("likelihood", profile, 0.01), ("posterior", profile * stats.norm.pdf(x, 0, 0.01), 0.1)):
        assert np.trapezoid(abs(line(figure.axes[-3], name)[1] - curve / np.trapezoid(curve, x)), x) < most


def test_an_unknown_kind_names_the_nearest(washout):
    with pytest.raises(pmlik.InputError, match="Did you mean 'densities'"):
        washout.plot(kind="density")


def test_a_notebook_shows_a_plot_once_and_settings_are_left_alone(comparison):
    before = plt.get_fignums(), dict(mpl.rcParams)
    figure = plots.plot_rank(comparison, "age")
    assert len(figure.axes[0].lines) == 4 + 1  # the chains, and the line at zero
    assert figure._repr_png_()[0].startswith(b"\x89PNG")
    assert (plt.get_fignums(), dict(mpl.rcParams)) == before  # pyplot would show it a second time


@pytest.fixture(scope="module")
def hostile():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(120, 4)), columns=HOSTILE).assign(level=rng.choice(HOSTILE, 120))


def test_column_names_stay_literal(hostile, drawn_text):
    model = pmlik.regression("größe ~ 0 + `<b>` + `$x$` + _under", hostile.assign(**{"$x$": hostile.iloc[:, 1]}))
    comparison, washout = model.compare(random_seed=0), model.washout([60, 120], 1, random_seed=0)
    names = ["<b>", "$x$", "_under"]
    figures = [
        comparison.plot(),
        plots.plot_rank(comparison),
        plots.plot_profile(model.find_MLE()),
        *(washout.plot(names, kind) for kind in ("influence", "densities", "estimates")),
    ]
    for figure in figures:
        assert set(names) <= set(drawn_text(figure))
    assert set(names[:2]) <= set(drawn_text(plots.plot_likelihood(model, names[:2])))
    assert {"$x$", "größe"} <= set(drawn_text(plots.plot_fit(model, x="$x$")))


def test_levels_stay_literal_on_axes_and_in_legends(hostile, drawn_text):
    assert set(HOSTILE) <= set(drawn_text(plots.plot_fit(pmlik.iid(hostile["level"], "categorical"))))
    assert set(HOSTILE) <= set(drawn_text(plots.plot_fit(pmlik.iid(hostile[HOSTILE], "mv_normal"))))
    figure = plots.plot_fit(pmlik.regression("level ~ größe", hostile, "categorical"))
    assert {f"P({name})" for name in HOSTILE} <= set(drawn_text(figure))
