"""The marginal likelihood, against closed forms and against the mean likelihood over draws from the prior."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmlik

RNG = np.random.default_rng(0)
X, G = RNG.normal(size=24), np.arange(24) % 6
Y = 0.5 * X + RNG.normal(size=6)[G] + RNG.normal(size=24)
ROWS = {"x": X, "g": G, "y": Y}
DRAWS = 1_000_000


def assert_close(model, exact, its_error=0.0):
    found = model.evidence(random_seed=0)
    assert found.mcse < 0.02 and found.log == pytest.approx(exact, abs=4 * np.hypot(found.mcse, its_error))


def assert_is_prior_mean(model, log_likelihoods):
    relative = np.exp(log_likelihoods - log_likelihoods.max())
    exact = log_likelihoods.max() + np.log(relative.mean())
    assert_close(model, exact, stats.variation(relative) / np.sqrt(len(relative)))


def test_the_error_is_honest():
    model = pmlik.iid([0, 1, 0], "poisson", priors={"mu": "Gamma(0.7, 1)"})
    exact = special.gammaln(1.7) - special.gammaln(0.7) - 1.7 * np.log(4)
    scores = [(found.log - exact) / found.mcse for found in map(model.evidence, range(30))]
    assert abs(np.mean(scores)) < 0.7 and 0.6 < np.std(scores) < 1.5


def test_flat_priors_on_bounded_domains_are_uniform():
    counts = np.array([5, 2, 1, 3])
    exact = special.gammaln(4) + special.gammaln(counts + 1).sum() - special.gammaln(counts.sum() + 4)
    assert_close(pmlik.iid(np.arange(4).repeat(counts), "categorical", priors="flat"), exact)
    angles = np.array([3.0, -2.9, 2.5])
    exact = np.log(special.i0(abs(np.exp(1j * angles).sum()))) - 3 * np.log(2 * np.pi * special.i0(1))
    assert_close(pmlik.iid(angles, "von_mises", priors="flat", fixed={"kappa": 1}), exact)


def test_ordered_cutpoints():
    grades, rng = np.array([0, 1, 1, 2, 2, 2]), np.random.default_rng(1)
    cuts = rng.normal([0, 1], 1.5, (DRAWS, 2))
    cuts = cuts[cuts[:, 0] < cuts[:, 1]]
    shares = np.diff(special.expit(cuts), prepend=0, append=1)
    model = pmlik.iid(grades, "ordered_logistic", priors={"cutpoints": "Normal([0, 1], 1.5)"})
    assert_is_prior_mean(model, np.log(shares[:, grades]).sum(axis=1))


@pytest.mark.long
def test_a_mixture_counts_every_labelling():
    y, rng = np.array([-2.2, -1.5, -2.0, 1.7, 2.4]), np.random.default_rng(1)
    mu, w = rng.normal(0, 2, (2, DRAWS, 1)), rng.beta(2, 2, (DRAWS, 1))
    each = w * stats.norm.pdf(y, mu[0]) + (1 - w) * stats.norm.pdf(y, mu[1])
    model = pmlik.mixture(y, "normal", 2, priors={"mu": "Normal(0, 2)", "w": "Dirichlet([2, 2])"}, fixed={"sigma": 1})
    assert_is_prior_mean(model, np.log(each).sum(axis=1))


def test_a_correlation():
    y, rho = RNG.normal(size=(4, 2)), (np.arange(2000) + 0.5) / 1000 - 1
    logs = [stats.multivariate_normal.logpdf(y, cov=[[1, r], [r, 1]]).sum() for r in rho]
    model = pmlik.iid(y, "mv_normal", priors={"corr": "LKJCorr(3)"}, fixed={"mu": 0, "sd": 1})
    assert_close(model, special.logsumexp(logs + stats.beta.logpdf((rho + 1) / 2, 3, 3)) - np.log(2000))


def test_group_effects_built_and_wrapped():
    sds = (np.arange(300) + 0.5) / 60
    covariances = (1 + np.outer(X, X) + np.eye(24) + sd**2 * (G[:, None] == G) for sd in sds)
    logs = [stats.multivariate_normal.logpdf(Y, cov=each) for each in covariances]
    exact = special.logsumexp(logs + stats.halfnorm.logpdf(sds)) - np.log(60)
    priors = {"Intercept": "Normal(0, 1)", "x": "Normal(0, 1)", "sd(g)": "HalfNormal(1)"}
    assert_close(pmlik.regression("y ~ x + (1|g)", ROWS, priors=priors, fixed={"sigma": 1}), exact)
    with pm.Model() as theirs:
        effects = pm.Normal("effects", 0, pm.HalfNormal("sd"), shape=6)
        pm.Normal("y", pm.Normal("a") + pm.Normal("b") * X + effects[G], observed=Y)
    assert_close(pmlik.wrap(theirs), exact)


def test_rank_gives_bayes_factors():
    def build(formula, **priors):
        return pmlik.regression(formula, ROWS, priors={"Intercept": "Normal(0, 1)"} | priors, fixed={"sigma": 1.5})

    models = {"slope": build("y ~ x", x="Normal(0, 30)"), "none": build("y ~ 1")}
    slope, none = (
        stats.multivariate_normal.logpdf(Y, cov=1 + v * np.outer(X, X) + 2.25 * np.eye(24)) for v in (900, 0)
    )
    table = pmlik.rank(models, evidence=True, random_seed=0)
    assert list(table.index) == ["none", "slope"]
    assert table["bayes_factor"].tolist() == pytest.approx([1, np.exp(slope - none)], rel=0.01)
    assert table["probability"].tolist() == pytest.approx(special.softmax([none, slope]), rel=0.01)
    with pytest.raises(pmlik.InputError, match=r"model 'slope'.*default.*State a prior for x"):
        pmlik.rank(models | {"slope": build("y ~ x")}, evidence=True)


def test_priors_that_may_not_integrate_to_one_are_refused():
    with pytest.raises(pmlik.InputError, match="integrate to 1"):
        pmlik.iid(Y, "normal", priors={"mu": "flat", "sigma": "HalfNormal(1)"}).evidence()
    with pm.Model() as theirs:
        mu = pm.Normal("mu", [-1, 1], transform=pm.distributions.transforms.ordered)
        pm.Normal("y", mu[G % 2], observed=Y)
    with pytest.raises(pmlik.InputError, match="transform of its own on mu"):
        pmlik.wrap(theirs).evidence()
    with pytest.raises(pmlik.InputError, match="default"):
        pmlik.wrap(pmlik.iid(Y, "normal").pymc).evidence()
