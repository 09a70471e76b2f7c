"""Each form that a prior may be written in, against SciPy."""

import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import integrate, special, stats

import pmlik
from pmlik.priors.text import parse

Y = np.array([0.3, 1.2, 0.8, 0.1, 0.9])
DENSITIES = {
    "ChiSquared(3)": stats.chi2(3).pdf,
    "LogitNormal(0.5, 2)": lambda x: stats.norm.pdf(special.logit(x), 0.5, 2) / (x * (1 - x)),
    "Truncated(Gamma(2, 0.1), lower=0.2)": lambda x: stats.gamma.pdf(x, 2, scale=10) / stats.gamma.sf(0.2, 2, scale=10),
    "NormalMixture([0.3, 0.7], [0, 1], 2)": lambda x: 0.3 * stats.norm.pdf(x, 0, 2) + 0.7 * stats.norm.pdf(x, 1, 2),
    "Truncated(Mixture([0.5, 0.5], [Normal(0, 1), Normal(2, 1)]), lower=0)": lambda x: (
        (stats.norm.pdf(x) + stats.norm.pdf(x, 2)) / (0.5 + stats.norm.cdf(2))
    ),
    "Mixture([0.5, 0.5], [Truncated(Normal(0, 1), 0), Gamma(2, 1)])": lambda x: stats.norm.pdf(x) + x * np.exp(-x) / 2,
    "Interpolated([0, 0.5, 2], [0, 3, 0])": stats.triang(0.25, 0, 2).pdf,
}


@pytest.mark.parametrize("text", DENSITIES)
def test_text_gives_the_density_its_posterior_and_a_saved_model(text, tmp_path):
    pmlik.save(pmlik.iid(Y, "normal", priors={"mu": text}, fixed={"sigma": 1}), tmp_path / "model.nc")
    model, density = pmlik.load(tmp_path / "model.nc").model, DENSITIES[text]
    prior = model.priors["mu"]
    assert parse(prior.text()).text() == prior.text() == parse(text).text()
    assert np.exp(prior.log_density(np.array([0.4, 0.7]))) == pytest.approx(density(np.array([0.4, 0.7])))
    assert pm.logp(model.pymc["mu"], 0.7).eval(mode="FAST_COMPILE") == pytest.approx(np.log(density(0.7)))
    exact = integrate.quad(lambda mu: density(mu) * stats.norm.pdf(Y, mu).prod(), *np.clip(prior.support, -5, 5))[0]
    found = model.evidence(random_seed=0)
    assert found.log == pytest.approx(np.log(exact), abs=4 * found.mcse)


def test_a_map_at_a_point_of_an_interpolated_prior():
    model = pmlik.iid(Y, "normal", priors={"mu": "Interpolated([0, 0.5, 1, 2], [0, 30, 1, 0])"}, fixed={"sigma": 1})
    assert model.find_MAP().params["mu"] == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (pm.Truncated.dist(pm.Gamma.dist(2, 0.5), lower=1), "Truncated(Gamma(2, 0.5), lower=1)"),
        (pm.NormalMixture.dist([0.25, 0.75], [0, 1], [1, 2]), "Mixture([0.25, 0.75], [Normal(0, 1), Normal(1, 2)])"),
        (pm.LogitNormal.dist(0, 1), "LogitNormal(0, 1)"),
        (pz.Truncated(pz.Gamma(2, 1), 1, 5), "Truncated(Gamma(2, 1), 1, 5)"),
        ("pm.Normal.dist(0, 1)", "Normal(0, 1)"),
    ],
)
def test_other_forms_become_text(given, text):
    assert pmlik.iid(Y, "normal", priors={"mu": given}).priors["mu"].text() == parse(text).text()


def test_lkj_takes_eta_alone_or_after_n():
    assert parse("LKJCorr(2)").text() == parse("LKJCorr(3, 2)").text() == "LKJCorr(eta=2.0)"


def test_a_limit_has_a_tipping_point():
    model = pmlik.iid([0.0], "normal", priors={"mu": "Truncated(Normal(0, 100), lower=-3)"}, fixed={"sigma": 1})
    row = model.robustness("mu < 2", vary="mu.lower", random_seed=0).tipping.loc["mu.lower"]
    assert row["above"] == pytest.approx(stats.norm.isf(stats.norm.sf(2) / 0.05), abs=4 * row["above_mcse"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pz.AsymmetricLaplace(2, 0, 3), "AsymmetricLaplace.*another density"),
        (pz.LogLogistic(1, 2), "LogLogistic.*no PyMC form"),
        (pz.Normal(), "until it has values"),
        (pz.Censored(pz.Normal(0, 1), 0, 1), "Censored"),
        ("Truncated(Normal(0, 1), 2, 1)", "the lower first"),
        ("Truncated(Flat(), 0, 1)", "cannot be truncated"),
        ("Truncated(SkewNormal(1, 0, 1), 0)", "cannot truncate"),
        ("Truncated(Gamma(2, 1), upper=-1)", "does not suit"),
        ("Interpolated([1, 0], [1, 1])", "increasing"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(pmlik.InputError, match=message):
        pmlik.iid(Y, "normal", priors={"mu": given})
