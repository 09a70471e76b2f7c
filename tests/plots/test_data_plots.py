import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import pmlik
from pmlik import plots

FITTED = "fitted at the MLE"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_a_density_lies_over_a_histogram_of_unit_area(rng, line):
    y = rng.normal(3, 2, 200)
    [axes] = plots.plot_fit(pmlik.iid(y, "normal")).axes
    x, height = line(axes, FITTED)
    assert height == pytest.approx(stats.norm.pdf(x, y.mean(), y.std()), rel=1e-5)
    assert sum(bar.get_height() * bar.get_width() / 0.92 for bar in axes.patches) == pytest.approx(1)


def test_weighted_truncated_counts_show_their_own_mass(line):
    model = pmlik.iid([1, 2, 3, 4], "poisson", weights=[40, 30, 20, 10], truncation=(1, None))
    fit = model.find_MLE()
    [axes] = plots.plot_fit(model, fit).axes
    (x, mass), base = line(axes, FITTED), stats.poisson(fit.params["mu"])
    assert mass == pytest.approx(base.pmf(x) / base.sf(0))
    assert [bar.get_height() for bar in axes.patches] == pytest.approx([0.4, 0.3, 0.2, 0.1])


def test_common_trials_give_a_binomial_mass(line):
    [axes] = plots.plot_fit(pmlik.iid([2, 3, 5, 6], "binomial", trials=[10] * 4)).axes
    x, mass = line(axes, FITTED)
    assert mass == pytest.approx(stats.binom.pmf(x, 10, 0.4))


def test_censored_data_is_compared_through_kaplan_meier(rng, line):
    life, end = rng.exponential(5, (2, 80))
    y, event = np.minimum(life, end), life < end
    [axes] = plots.plot_fit(pmlik.iid(y, "exponential", event=event)).axes
    x, survival = line(axes, FITTED)
    assert survival == pytest.approx(np.exp(-x * event.sum() / y.sum()), rel=1e-5)
    expected = stats.ecdf(stats.CensoredData.right_censored(y, ~event)).sf.probabilities
    assert line(axes, "Kaplan-Meier")[1, 1:] == pytest.approx(expected)


def test_a_mixtures_components_add_up_to_its_density(rng, line):
    model = pmlik.mixture(np.r_[rng.normal(0, 1, 120), rng.normal(6, 1, 60)], "normal", 2)
    [axes] = plots.plot_fit(model).axes
    x, density = line(axes, FITTED)
    tops = [pd.DataFrame(part.get_paths()[0].vertices).groupby(0)[1].max() for part in axes.collections]
    assert len(tops) == 2
    assert sum(tops).loc[x].to_numpy() == pytest.approx(density)


@pytest.mark.parametrize("fixed", [None, {"mu": [0, 0, 0]}])
def test_an_ellipse_holds_95_percent(rng, fixed):
    y = rng.multivariate_normal([0, 0, 0], [[1, 0, 1.2], [0, 1, 0], [1.2, 0, 4]], 200)
    [axes] = plots.plot_ellipses(pmlik.iid(y, "mv_normal", fixed=fixed), columns=["y2", "y0"]).axes
    centre = np.zeros(2) if fixed else y.mean(axis=0)[[2, 0]]
    offsets, spread = axes.patches[1].get_xy() - centre, y[:, [2, 0]] - centre
    distances = (offsets @ np.linalg.inv(spread.T @ spread / len(y)) * offsets).sum(axis=1)
    assert distances == pytest.approx(stats.chi2.ppf(0.95, 2), rel=1e-3)


def test_ellipses_take_a_frames_own_columns(rng):
    frame = pd.DataFrame(rng.normal(size=(50, 3)), columns=["a", "b", "c"])
    [axes] = plots.plot_ellipses(pmlik.iid(frame, "mv_normal"), columns=frame.columns[1:]).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("b", "c")


def test_a_regression_line_is_least_squares(voters, line):
    [axes] = plots.plot_fit(pmlik.regression("y ~ age", voters)).axes
    x, mean = line(axes, "mean at the MLE")
    assert mean == pytest.approx(np.polyval(np.polyfit(voters["age"], voters["y"], 1), x), abs=1e-5)


def test_a_factor_shows_each_levels_mean(voters, line):
    [axes] = plots.plot_fit(pmlik.regression("y ~ party", voters)).axes
    expected = voters.groupby("party")["y"].mean()
    assert [tick.get_text() for tick in axes.get_xticklabels()] == list(expected.index)
    for name in ("mean at the MLE", "average of the data"):
        assert line(axes, name)[1] == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_several_predictors_show_data_against_prediction_unless_one_is_named(logistic, voters, line, drawn_text):
    theirs = smf.logit("vote ~ age + party", voters).fit(disp=False)
    rows = voters.assign(predicted=theirs.predict())
    tenths = rows.groupby(pd.qcut(rows["predicted"], 10))[["predicted", "vote"]].mean()
    assert line(plots.plot_fit(logistic).axes[0], "average of the data") == pytest.approx(tenths.to_numpy().T)
    figure = plots.plot_fit(logistic, x="age")
    age, mean = line(figure.axes[0], "mean at the MLE")
    typical = pd.DataFrame({"age": age, "party": voters["party"].value_counts().idxmax()})
    assert mean == pytest.approx(theirs.predict(typical).to_numpy())
    assert "held at typical values" in " ".join(drawn_text(figure))


def test_array_options_reach_the_predictions(rng, line):
    x, trials = rng.normal(size=100), rng.integers(5, 50, 100)
    y = rng.binomial(trials, 1 / (1 + np.exp(-x)))
    model = pmlik.regression("y ~ x", {"x": x, "y": y}, "binomial", trials=trials)
    assert line(plots.plot_fit(model).axes[0], "average of the data")[0].mean() == pytest.approx(y.mean())


def test_qq_tells_a_right_family_from_a_wrong_one(rng, line):
    y = rng.exponential(1, 1000)
    gaps = {}
    for family in ("exponential", "normal"):
        expected, seen = line(plots.plot_qq(pmlik.iid(y, family)).axes[0], "data")
        gaps[family] = np.abs(expected - seen).mean()
    assert gaps["exponential"] < gaps["normal"] / 3


def test_qq_of_many_residuals_follows_the_diagonal(rng, line):
    x = rng.normal(size=120_000)
    model = pmlik.regression("y ~ x", {"x": x, "y": 9 * x + rng.normal(size=len(x))})
    expected, seen = line(plots.plot_qq(model).axes[0], "data")
    assert np.abs(seen).max() < 7
    assert np.polyfit(expected, seen, 1)[0] == pytest.approx(1, abs=0.03)


def test_the_prior_check_draws_from_the_prior_and_the_posterior_check_does_not(line):
    model = pmlik.iid([1] * 90 + [0] * 10, "bernoulli", priors={"p": "Beta(2, 8)"})
    tree = model.sample(random_seed=0)
    for prior, share in ((True, 0.18), (False, 92 / 110)):
        [axes] = plots.plot_predictive(model, tree, prior).axes
        assert line(axes, "their median")[1, 1] == pytest.approx(share, abs=0.04)


def test_a_wrapped_model_has_checks_but_no_fit_plot(rng, line):
    y = rng.normal(3, 1, 40)
    with pm.Model() as own:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    model = pmlik.wrap(own)
    expected, seen = line(plots.plot_qq(model).axes[0], "data")
    assert seen == pytest.approx(np.sort(y))
    ranks = np.arange(1, 41)  # the k-th of n sorted uniform values is Beta(k, n + 1 - k)
    assert expected == pytest.approx(stats.norm.ppf(stats.beta.median(ranks, 41 - ranks), y.mean()), abs=0.12)
    with pytest.raises(pmlik.InputError, match="wrapped"):
        plots.plot_fit(model)


def test_another_models_estimate_is_refused(logistic, voters):
    with pytest.raises(pmlik.InputError, match="this model's"):
        plots.plot_fit(pmlik.iid(voters[["age", "y"]], "mv_normal"), logistic.find_MLE())
