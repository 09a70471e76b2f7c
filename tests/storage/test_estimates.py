"""A stored estimate shows what was stored, whatever today's optimiser would say."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import pmlik
from pmlik.inference import integration, stored
from pmlik.inference.modes import newton
from pmlik.storage import estimates
from tests import cases

pytestmark = pytest.mark.filterwarnings("ignore:The MLE is a limit on the edge:pmlik.PmlikWarning")

MODELS = {
    "smooth": lambda: cases.regression("gamma"),
    "groups": lambda: cases.regression("bernoulli", "y ~ x + (1|site)"),
    "kink": lambda: cases.iid("laplace"),
    "edge": lambda: pmlik.iid(np.random.default_rng(0).binomial(6, 0.5, 100), "negative_binomial"),
    "two maxima": lambda: pmlik.iid([-5, -5.3, 5, 5.1], "cauchy", fixed={"beta": 1}),
}


def forbid(monkeypatch, *places):
    for module, name in places:
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("it was fitted again"))


@pytest.mark.parametrize("name", MODELS)
def test_saving_loading_and_printing_fit_nothing(name, path, monkeypatch):
    model = MODELS[name]()
    fit = model.find_MLE()
    assert model.priors and fit.checks  # each is worked out when first needed
    forbid(monkeypatch, (newton, "whitening"), (integration, "find_modes"))
    pmlik.save(model, path, fit=fit)
    saved = pmlik.load(path)
    pmlik.save(saved.model, path, **saved.results)
    loaded = pmlik.load(path).results["fit"]
    assert_series_equal(loaded.params, fit.params, check_exact=True)
    assert_frame_equal(loaded.cov, fit.cov, check_exact=True)
    assert (repr(loaded), loaded.boundary, loaded.aic) == (repr(fit), fit.boundary, fit.aic)


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_what_needs_the_density_is_as_before(name, format):
    model = MODELS[name]()
    fit = model.find_MLE(quadrature=1 if format == 1 else None)  # format 1 holds only Laplace's method
    description = estimates.describe_estimate(fit, model)
    if format == 1:
        description = {key: description[key] for key in ("method", "labels", "values", "se", "log_likelihood")}
    loaded = estimates.restore_estimate(description, MODELS[name]())
    for result in (lambda each: each.summary(), lambda each: each.cov, lambda each: each.runners_up):
        assert_frame_equal(result(loaded), result(fit), rtol=1e-4)
    assert loaded.warnings == fit.warnings


def test_a_prediction_needs_no_search(path, monkeypatch):
    model = cases.regression("student_t")
    pmlik.save(model, path, fit=(fit := model.find_MAP()))
    forbid(monkeypatch, (stored, "find_modes"))
    saved = pmlik.load(path)
    assert_frame_equal(saved.model.predict(saved.results["fit"]), model.predict(fit))


def test_a_maximum_that_today_would_not_be_chosen():
    model = MODELS["two maxima"]()
    best = model.find_MLE()
    lower = pmlik.Estimate("MLE", best.posterior, type(best.search)(best.search.modes[1:]))
    loaded = estimates.restore_estimate(estimates.describe_estimate(lower, model), model)
    assert loaded.params["alpha"] == lower.params["alpha"] < 0 < best.params["alpha"]
    assert loaded.interval("alpha", 0.3) == pytest.approx(lower.interval("alpha", 0.3))


def test_numbers_that_are_no_maximum_still_open():
    model = MODELS["smooth"]()
    description = estimates.describe_estimate(model.find_MLE(), model)
    loaded = estimates.restore_estimate(description | {"values": description["values"] + 1}, model)
    assert loaded.params.to_numpy() == pytest.approx(description["values"] + 1)
    with pytest.raises(pmlik.FitError, match="keeps its values and errors"):
        loaded.interval("x")


def test_a_joint_mode_keeps_its_rule(path):
    model = cases.regression("normal", "y ~ x + (1|site)")
    joint = model.compare(random_seed=0).estimates["joint_mode"]
    pmlik.save(model, path, joint=joint)
    assert pmlik.load(path).results["joint"].interval("x") == pytest.approx(joint.interval("x"), rel=1e-5)
