import numpy as np
import pytest
from scipy import stats

import pmlik
from pmlik import plots

COIN = [1] * 9 + [0] * 3


def test_a_coins_curve_is_the_binomial_likelihood(line):
    figure = plots.plot_likelihood(pmlik.iid(COIN, "bernoulli", priors={"p": "Beta(8, 8)"}))
    plain, logged = figure.axes
    p, height = plain.lines[0].get_xydata().T
    assert height == pytest.approx(stats.binom.pmf(9, 12, p) / stats.binom.pmf(9, 12, 0.75))
    assert p.max() < 1
    assert line(plain, "MLE")[0] == pytest.approx(0.75)
    assert line(plain, "MAP")[0] == pytest.approx(16 / 26)
    assert line(logged, "optimiser's steps")[:, -1] == pytest.approx([0.75, 0], abs=1e-4)


def test_paths_run_from_the_given_starts_to_the_mle():
    y = np.random.default_rng(0).normal(3, 2, 50)
    starts = [{"mu": -4, "sigma": 1}, {"mu": 9, "sigma": 6}]
    [axes] = plots.plot_likelihood(pmlik.iid(y, "normal"), starts=starts).axes
    paths = [each.get_xydata() for each in axes.lines if each.get_label() == "optimiser's steps"]
    assert np.array([path[0] for path in paths]) == pytest.approx(np.array([[-4, 1], [9, 6]]))
    assert np.array([path[-1] for path in paths]) == pytest.approx(np.array([[y.mean(), y.std()]] * 2), 1e-4)


def test_the_surface_of_two_among_more_is_their_joint_confidence_region(voters, drawn_text):
    """The intercept is tied closely to the slope, so holding it still would make the region far too small."""
    model, pair = pmlik.regression("y ~ age + party", voters, fixed={"sigma": 1}), ["age", "party[red]"]
    fit, figure = model.find_MLE(), plots.plot_likelihood(model, pair)
    offsets = np.concatenate(figure.axes[0].collections[1].allsegs[1]) - fit.params[pair].to_numpy()
    distances = (offsets @ np.linalg.inv(fit.cov.loc[pair, pair]) * offsets).sum(axis=1)
    assert distances == pytest.approx(stats.chi2.ppf(0.95, 2), rel=0.02)
    assert "Showing 2 of 4 parameters" in " ".join(drawn_text(figure))


def test_a_profile_meets_its_cut_off_at_the_interval(logistic, line):
    mle, mode = logistic.find_MLE(), logistic.find_MAP()
    [axes] = plots.plot_profile([mle, mode], "age").axes
    cut = line(axes, "95% cut-off")[1, 0]
    for fit, name in ((mle, "log-likelihood"), (mode, "log-posterior")):
        assert np.interp(fit.interval("age"), *line(axes, name)) == pytest.approx(cut, abs=0.03)


@pytest.mark.parametrize(
    ("var_names", "message"),
    [(["age", "party"], "one or two parameters"), ("agee", "Did you mean 'age'"), ([], "empty")],
)
def test_a_bad_choice_of_parameters_is_refused(logistic, var_names, message):
    with pytest.raises(pmlik.InputError, match=message):
        plots.plot_likelihood(logistic, var_names)


def test_parameters_that_determine_each_other_span_no_surface():
    model = pmlik.iid(list("aababbab"), "categorical")
    with pytest.raises(pmlik.InputError, match="span no surface"):
        plots.plot_likelihood(model, "p")
    assert plots.plot_likelihood(model).axes[0].get_title("left") == "Profile likelihood"


def test_an_infinite_mle_has_no_peak_to_draw():
    model = pmlik.regression("y ~ 0 + x", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, "bernoulli")
    with pytest.warns(pmlik.PmlikWarning), pytest.raises(pmlik.FitError, match="not finite"):
        plots.plot_likelihood(model)


def test_a_path_begins_at_its_start_with_many_rows_too(line):
    model = pmlik.iid(np.random.default_rng(0).logistic(size=20_000), "logistic", fixed={"s": 1})
    assert line(plots.plot_likelihood(model, starts=[{"mu": 2}]).axes[1], "start")[0] == pytest.approx([2])
