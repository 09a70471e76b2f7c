import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import pmlik
from pmlik.density.graph.covariances import SdsAndAngles
from pmlik.density.marginal import expand
from tests.contracts import assert_is_a_target

RNG = np.random.default_rng(0)
G, X = np.arange(60) // 6, RNG.normal(size=(60, 3))
Y = 2 + RNG.normal(size=10)[G] + RNG.normal(size=60)
RING = np.roll(np.eye(10, dtype=int), 1, axis=0) + np.roll(np.eye(10, dtype=int), -1, axis=0)
PRIORS = {"Intercept": "Normal(0, 3)", "sd(g)": "HalfNormal(2)", "sigma": "HalfNormal(2)"}


def wrap(mean, **options):
    with pm.Model() as model:
        mu, tau, sigma = pm.Normal("mu", 0, 3), pm.HalfNormal("tau", 2), pm.HalfNormal("sigma", 2)
        pm.Normal("y", mean(mu, tau, sigma), sigma, observed=Y)
    return pmlik.wrap(model, **options)


def horseshoe(mu, tau, sigma):
    return mu + X @ (pm.Normal("z", shape=3) * tau * pm.HalfCauchy("local", 1, shape=3))


WAYS = {
    "centred": lambda mu, tau, _: pm.Normal("z", mu, tau, shape=10)[G],
    "offsets": lambda mu, tau, _: mu + (tau * pm.Normal("z", shape=10))[G],
    "indexed offsets": lambda mu, tau, _: mu + tau * pm.Normal("z", shape=10)[G],
    "scalars": lambda mu, tau, _: pt.stack([pm.Normal(f"z{at}", mu, tau) for at in range(10)])[G],
}
LATENT = {
    "spatial": (lambda mu, tau, _: mu + (tau * (pm.ICAR("z", W=RING) + pm.Normal("w", shape=10)))[G], {"z", "w"}),
    "random walk": (lambda mu, tau, _: mu + tau * pm.Normal("z", shape=10).cumsum()[G], {"z"}),
    "horseshoe": (horseshoe, {"z", "local"}),
    "scaled by the response's sigma": (lambda mu, tau, sigma: mu * tau + X @ pm.Normal("z", 0, sigma, shape=3), set()),
    "coefficients": (lambda mu, tau, _: mu + tau * pt.exp(X @ pm.Normal("z", shape=3)), set()),
    "off zero": (lambda mu, tau, _: mu + tau * pm.Normal("z", 1, 1, shape=10)[G], set()),
    "also used alone": (lambda mu, tau, _: mu + ((z := pm.Normal("z", shape=10)) * tau + z**2)[G], set()),
    "a pair": (lambda mu, tau, _: pm.Normal("a", mu, tau) + pm.Normal("b", mu, tau) * X[:, 0], set()),
}


@pytest.mark.parametrize("name", LATENT)
def test_what_is_latent(name):
    mean, expected = LATENT[name]
    model = wrap(mean)
    assert {rv.name for rv in model.pymc.free_RVs} - model.priors.keys() == expected
    assert ("integrated out" in repr(model)) == bool(expected)


@pytest.mark.parametrize("name", WAYS)
def test_one_answer_however_it_is_written(name):
    built, model = pmlik.regression("y ~ (1|g)", {"y": Y, "g": G}, priors=PRIORS), wrap(WAYS[name])
    for find in ("find_MLE", "find_MAP"):
        ours, theirs = (getattr(each, find)() for each in (model, built))
        assert ours.params.to_numpy() == pytest.approx(theirs.params.to_numpy(), rel=1e-5)
        assert ours.se.to_numpy() == pytest.approx(theirs.se.to_numpy(), rel=1e-3)
    ours, theirs = (each.influence(random_seed=0).table for each in (model, built))
    assert ours["weight"].to_numpy() == pytest.approx(theirs["weight"].to_numpy(), rel=2e-3)
    assert ours["shift"].to_numpy() == pytest.approx(theirs["shift"].to_numpy(), abs=0.06)


def test_the_marginal_and_the_sampled_density_have_their_gradients():
    with pm.Model() as model:
        chol = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))[0]
        effects = (chol @ pm.Normal("z", shape=(2, 10))).T[G]
        pm.Bernoulli("y", logit_p=pm.Normal("mu") + effects[:, 0] + effects[:, 1] * X[:, 0], observed=Y > 2)
    posterior = pmlik.wrap(model).source.posterior
    assert_is_a_target(posterior)
    assert_is_a_target(expand(posterior, posterior.start + 0.1).target)


def test_no_latent_variables_gives_the_joint_mode(uncompiled):
    model = wrap(WAYS["offsets"], latent=[])
    theirs = pm.find_MAP(model=model.pymc, jitter=False, return_inferencedata=True, progressbar=False)["posterior"]
    assert model.find_MAP().params["tau"] == pytest.approx(theirs["tau"].item(), rel=0.01)


def test_local_scales_refuse_the_estimates_alone():
    with pytest.raises(pmlik.FitError, match=r"local scales local.*sample"):
        wrap(horseshoe).find_MAP()


def test_a_centred_funnel_is_sampled_to_its_neck():
    y, tau = np.array([0.5, -1, 0.2, 1.1, -0.3]), np.linspace(0.001, 12, 6000)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, pm.HalfNormal("tau", 2), shape=5), 1, observed=y)
    mass = special.softmax(stats.norm.logpdf(y, 0, np.hypot(1, tau)[:, None]).sum(axis=1) - tau**2 / 8)
    draws = pmlik.wrap(model).sample(random_seed=0)["posterior"]["tau"]
    for cut in (0.05, 0.5, 1.5):
        assert (draws < cut).mean() == pytest.approx(mass[tau < cut].sum(), abs=0.025)


@pytest.mark.filterwarnings("ignore:The MLE is a limit")
def test_a_discrete_variable_has_a_posterior_influence_and_a_report(tmp_path):
    y = np.array([9, 12, 8, 11])
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 4, 0.5) * (1 + 0.2 * pm.Bernoulli("more", 0.5)), observed=y)
    wrapped, exposures = pmlik.wrap(model), 4 * np.array([1, 1.2])

    def moments(shape, rate):
        shares = special.softmax(40 * np.log(exposures) - (shape + 40) * np.log(rate + exposures))
        means = (shape + 40) / (rate + exposures)
        return shares @ means, np.sqrt(shares @ (means**2 * (1 + 1 / (shape + 40))) - (shares @ means) ** 2)

    fit, (mean, sd) = wrapped.sample(2000, random_seed=0), moments(4, 0.5)
    assert fit["posterior"]["rate"].mean() == pytest.approx(mean, abs=0.1 * sd)
    assert fit["posterior"]["more"].dtype.kind == "i"
    assert wrapped.influence(0, fit=fit).table.loc["rate", "shift"] == pytest.approx(
        (mean - moments(1, 0)[0]) / sd, abs=0.06
    )
    assert "discrete more" in wrapped.report(tmp_path / "page.html", fit=fit).read_text(encoding="utf-8")
    with pytest.raises(pmlik.FitError, match="discrete more"):
        wrapped.find_MLE()


def test_laplaces_error_is_measured_and_a_large_one_refuses_the_estimate():
    def binary(groups, size):
        rng, g = np.random.default_rng(1), np.arange(groups * size) // size
        y = rng.binomial(1, special.expit(2 * rng.normal(size=groups)[g] - 1))
        with pm.Model() as model:
            pm.Bernoulli(
                "y", logit_p=pm.Normal("z", pm.Normal("mu"), pm.HalfNormal("tau", 3), shape=groups)[g], observed=y
            )
        return pmlik.wrap(model), pmlik.regression("y ~ (1|g)", {"y": y, "g": g}, "bernoulli").find_MLE()

    model, exact = binary(15, 30)
    assert (abs(model.find_MLE().params.to_numpy() - exact.params) < 0.25 * exact.se).all()
    assert "Laplace's method. Its error moves" in model.find_MLE().integration
    with pytest.raises(pmlik.FitError, match="Use sample"):
        binary(200, 2)[0].find_MLE()


@pytest.mark.long
def test_a_report_shows_deterministics_and_leaves_out_profiles_that_would_take_minutes(tmp_path):
    def varying_slopes(mu, tau, _):
        slopes = pm.Normal("slopes", 0, pm.HalfNormal("spread", 1), shape=10)
        return pm.Deterministic("level", mu + tau * pm.Normal("z", shape=10))[G] + slopes[G] * X[:, 0]

    page = wrap(varying_slopes).report(tmp_path / "page.html", washout=False).read_text(encoding="utf-8")
    assert "level[9]" in page and "they would take minutes" in page


@pytest.mark.parametrize("size", [2, 4])
def test_a_cholesky_factors_coordinates(size):
    transform, lower = SdsAndAngles(size * (size + 1) // 2), np.tril_indices(size)
    point, value = np.random.default_rng(size).normal(size=len(lower[0])), pt.vector(shape=(len(lower[0]),))
    outputs = [transform.backward(value), transform.log_jac_det(value), transform.to_sds_and_correlations(value)]
    run = pytensor.function([value], [*outputs, transform.forward(outputs[0])], mode="FAST_COMPILE")

    def sds_and_correlations(at):
        root = np.zeros((size, size))
        root[lower] = run(at)[0]
        sds = np.linalg.norm(root, axis=1)
        return np.r_[sds, (root @ root.T / np.outer(sds, sds))[np.tril_indices(size, -1)]]

    of_entries, of_natural = (
        np.linalg.slogdet(optimize.approx_fprime(point, each))[1]
        for each in (lambda at: run(at)[0], sds_and_correlations)
    )
    _, log_jacobian, to_natural, back = run(point)
    assert back == pytest.approx(point)
    assert (log_jacobian, to_natural) == pytest.approx((of_entries, of_entries - of_natural), abs=1e-4)


def test_correlated_effects_have_a_map_in_their_sds_and_correlation():
    rng = np.random.default_rng(1)
    g, x = np.arange(150) // 10, rng.normal(size=150)
    y = rng.normal(size=15)[g] + 0.3 * rng.normal(size=15)[g] * x + rng.normal(size=150)
    with pm.Model() as model:
        root = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(2))[0]
        effects = root @ pm.Normal("z", shape=(2, 15))
        pm.Normal("y", effects[0, g] + effects[1, g] * x, 1, observed=y)

    def minus_log_density(at):
        first, second, r = at
        columns, cov = (
            np.c_[np.ones(150), x],
            np.array([[first**2, r * first * second], [r * first * second, second**2]]),
        )
        rows = stats.multivariate_normal.logpdf(y, cov=np.eye(150) + columns @ cov @ columns.T * (g[:, None] == g))
        return (first**2 + second**2) / 8 - np.log1p(-(r**2)) - rows

    best = optimize.minimize(minus_log_density, [1, 0.3, 0], bounds=[(0, 5), (0, 5), (-0.99, 0.99)]).x
    assert pmlik.wrap(model).find_MAP().derived["estimate"][
        ["root_stds[0]", "root_stds[1]", "root_corr[0, 1]"]
    ].to_numpy() == pytest.approx(best, abs=2e-3)
