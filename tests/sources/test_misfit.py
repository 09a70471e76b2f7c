"""A gross misfit is named with a better family, and a model that fits is left in peace."""

import numpy as np
import pytest
from scipy import special

import pmlik
from pmlik.report import write_report
from tests import cases

RNG = np.random.default_rng(0)
X, G = RNG.normal(size=300), np.arange(300) // 20
MU, LIVES = np.exp(1.5 + X / 2), np.exp(X / 2) * RNG.weibull(3, 300)
COUNTS = RNG.poisson(RNG.gamma(1, MU))


def regression(y, family, formula="y ~ x", **options):
    return pmlik.regression(formula, {"x": X, "alpha": X, "g": G, "y": y}, family, **options)


MISFITS = {
    "overdispersed": ("The negative_binomial", lambda: regression(COUNTS, "poisson", "y ~ alpha")),
    "with an offset": ("The negative_binomial", lambda: regression(COUNTS, "poisson", "y ~ 1", offset=X / 2)),
    "in groups": ("The negative_binomial", lambda: regression(COUNTS, "poisson", "y ~ x + (1|g)")),
    "too many zeros": ("The zero_inflated_poisson", lambda: regression(RNG.poisson(2 * MU) * (G % 3 > 0), "poisson")),
    "trials": ("The beta_binomial", lambda: regression(RNG.binomial(30, RNG.beta(2, 2, 300)), "binomial", trials=30)),
    "outliers": ("The student_t", lambda: regression(X + RNG.standard_t(1.5, 300), "normal")),
    "skew": ("The lognormal", lambda: regression(MU * RNG.lognormal(0, 1, 300), "normal")),
    "censored": ("The weibull", lambda: regression(LIVES.clip(max=1.3), "exponential", event=LIVES < 1.3)),
    "two humps": ("A normal mixture", lambda: pmlik.iid(X + 8 * (G % 2), "normal")),
    "a frequency table": (
        "The negative_binomial",
        lambda: pmlik.iid(np.arange(40), "poisson", weights=(9000 * 0.8 ** np.arange(40)).round()),
    ),
}


@pytest.mark.filterwarnings("ignore:The MLE is a limit:pmlik.PmlikWarning")
@pytest.mark.parametrize("case", MISFITS)
def test_a_misfit_opens_the_summarys_notes(case):
    better, build = MISFITS[case]
    assert better in build().find_MLE().checks[0]


@pytest.mark.parametrize("name", cases.CASES)
def test_the_right_family_is_not_blamed(name):
    assert cases.iid(name).find_MAP().misfit is None


@pytest.mark.long
def test_a_strong_prior_and_small_groups_are_not_misfits():
    assert regression(RNG.poisson(MU), "poisson", priors={"x": "Normal(-1, 0.01)"}).find_MAP().misfit is None
    pairs = np.arange(300) // 2
    rows = {"g": pairs, "y": RNG.binomial(9, special.expit(RNG.normal(0, 2, 150)[pairs]))}
    assert pmlik.regression("y ~ (1|g)", rows, "binomial", trials=9).find_MLE().misfit is None


def test_it_opens_the_report_and_is_saved(tmp_path):
    model = MISFITS["overdispersed"][1]()
    report = write_report(model, tmp_path / "page.html", washout=False)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index("The negative_binomial family fits far better") < page.index("Did the prior drive this?</h2>")
    pmlik.save(model, tmp_path / "fit.nc", fit=model.find_MAP())
    assert pmlik.load(tmp_path / "fit.nc").results["fit"].misfit == report.comparison.notes[0]
