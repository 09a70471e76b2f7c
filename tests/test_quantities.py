import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

import pmlik

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"arm": RNG.choice(["control", "new drug"], 150), "âge": RNG.normal(size=150), "w": 1 + np.arange(150) % 3}
)
FRAME["y"] = RNG.binomial(1, special.expit(FRAME["âge"] + (FRAME["arm"] == "new drug")))
MODEL = pmlik.regression("y ~ arm + âge", FRAME, "bernoulli")


def test_a_monotone_quantity_has_its_parameters_interval():
    fit = MODEL.derive(odds="exp(arm[new drug])").find_MLE()
    value, se = fit.params["arm[new drug]"], fit.se["arm[new drug]"]
    assert tuple(fit.derived.loc["odds"]) == pytest.approx((np.exp(value), np.exp(value) * se))
    assert tuple(fit.summary().loc["odds", ["low", "high"]]) == pytest.approx(
        np.exp(fit.interval("arm[new drug]")), rel=1e-4
    )


def test_a_risk_difference_is_the_average_marginal_effect():
    theirs = smf.logit("y ~ arm + âge", FRAME).fit(disp=False).get_margeff(dummy=True)
    fit = MODEL.derive(gap="mean(arm='new drug') - mean(arm=\"control\")").find_MLE()
    assert tuple(fit.derived.loc["gap"]) == pytest.approx((theirs.margeff[0], theirs.margeff_se[0]), rel=1e-5)


def test_a_mean_counts_weights_and_takes_an_outcome():
    model = pmlik.regression("y ~ âge", FRAME, "bernoulli", weights="w").derive(yes="mean()", no="mean(0)")
    share = np.average(FRAME["y"], weights=FRAME["w"])
    assert model.find_MLE().derived["estimate"].tolist() == pytest.approx([share, 1 - share])
    shares = pmlik.regression("w ~ âge", FRAME, "categorical").derive(q="mean('3')").find_MLE().derived
    assert shares.loc["q", "estimate"] == pytest.approx(1 / 3)


def test_arithmetic_follows_pythons_rules_and_uses_earlier_quantities():
    model = MODEL.derive(a="-âge**2 / 2e0 + 1", b="maximum(a, invlogit(`Intercept`)) * sqrt(abs(logit(0.2)))")
    draws = model.sample(draws=500, random_seed=0)["posterior"]
    a = -(draws["âge"].values ** 2) / 2 + 1
    assert draws["b"].values == pytest.approx(
        np.maximum(a, special.expit(draws["Intercept"].values)) * np.log(4) ** 0.5
    )


def test_quantities_follow_the_model(tmp_path):
    model = MODEL.derive(q="mean(âge=0)")
    pmlik.save(model, tmp_path / "model.nc", fit=model.find_MAP())
    saved, expected = pmlik.load(tmp_path / "model.nc"), model.find_MLE().derived.to_numpy()
    for copy in (saved.model, pickle.loads(pickle.dumps(model)), model.with_data(FRAME), model.with_priors("flat")):
        assert copy.find_MLE().derived.to_numpy() == pytest.approx(expected)
    assert saved.results["fit"].derived.to_numpy() == pytest.approx(model.find_MAP().derived.to_numpy(), rel=1e-5)
    assert "q = mean(âge=0)" in repr(model) and MODEL.find_MLE().derived.empty


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 * age", "character 5: Unknown label 'age'. Did you mean 'âge'"),
        ("expo(âge)", "Did you mean 'exp'"),
        ("âge ^ 2", r"character 5: .* \*\*"),
        ("exp(âge", "does not parse"),
        ("", "does not parse"),
        ("exp(âge, 2)", "takes 1 argument"),
        ("__import__('os').getcwd()", "not a number, a label"),
        ("'text'", "not a number, a label"),
        ("[âge for x in y]", "no meaning"),
        ("mean(amr='control')", "Did you mean 'arm'"),
        ("mean(arm='placebo')", "placebo"),
        ("mean(arm=control)", "in quotes"),
        ("mean(âge=1, âge=2)", "once"),
        ("-" * 1500 + "1", "limit of 100"),
        (3, "as text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_text_is_refused_with_the_place(text, cause):
    with pytest.raises(pmlik.InputError, match=cause):
        MODEL.derive(q=text)


@pytest.mark.parametrize("name", ["arm", "chain", "a b"])
def test_a_name_in_use_is_refused(name):
    with pytest.raises(pmlik.InputError, match="plain name"):
        MODEL.derive(**{name: "1"})


def test_a_report_whose_most_affected_row_is_a_quantity(tmp_path):
    model = MODEL.with_priors({"âge": "Normal(0, 0.2)"}).derive(steep="exp(-20 * âge)", twice="2 * âge")
    page = model.report(tmp_path / "page.html", washout=False).read_text(encoding="utf-8")
    assert 'alt="The likelihood curve"' in page and 'alt="The profile of twice"' in page
