"""A refusal names what the user may have meant."""

import pytest
import statsmodels.api as sm

import pmlik


def test_fractional_weights_name_the_other_meanings():
    with pytest.raises(pmlik.InputError, match=r"1\.5 in row 1.*precision=.*se=.*exposure=.*trials=.*Survey"):
        pmlik.iid([1.0, 2, 4], "normal", weights=[1, 1.5, 2])
    with pytest.raises(pmlik.InputError, match=r"trials are whole numbers of 0 or more\.$"):
        pmlik.iid([1, 1, 1], "binomial", trials=[1, 1.5, 2])


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("gaussian", "normal"),
        ("gaussian(link='log')", "normal"),
        ("Gamma", "gamma"),
        ("negbinomial", "negative_binomial"),
        ("inverse.gaussian", "wald"),
        ("cumulative", "ordered_logistic"),
        ("quasipoisson", "negative_binomial"),
        (sm.families.Gaussian(), "normal"),
        (sm.families.InverseGaussian, "wald"),
    ],
)
def test_another_librarys_name_gets_ours(theirs, ours):
    with pytest.raises(pmlik.InputError, match=f"(mean|use) '{ours}'"):
        pmlik.regression("y ~ 1", {"y": [1, 2]}, theirs)


@pytest.mark.parametrize(
    ("family", "end", "remedy"),
    [
        *((name, 0, "hurdle_gamma") for name in ("gamma", "lognormal", "weibull", "wald", "pareto")),
        *(("beta", end, "zero_one_inflated_beta") for end in (0, 1)),
    ],
)
def test_a_value_on_an_open_end_names_the_family_that_takes_it(family, end, remedy):
    with pytest.raises(pmlik.InputError, match=remedy):
        pmlik.iid([0.5, end], family)
    with pytest.raises(pmlik.InputError, match=f"^(?!.*{remedy}).*-1"):
        pmlik.iid([0.5, end, -1], family)


@pytest.mark.parametrize(
    ("family", "y", "cause"),
    [
        ("bernoulli", [0, 1], "two outcomes"),
        ("categorical", ["a", "b"], "no order"),
        ("mv_normal", [[1, 2], [3, 5]], "one column"),
        ("von_mises", [0.1, 0.2], "interval="),
    ],
)
def test_censoring_with_no_meaning_says_why(family, y, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        pmlik.iid(y, family, event=[1, 0])
