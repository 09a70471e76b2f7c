"""Each family at known parameters, beside SciPy's version of it."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import special, stats

import pmlik
from pmlik.families import FAMILIES


class WithZeros:
    """A count distribution whose positive values are scaled by ``share``."""

    def __init__(self, base, share):
        self.values = np.arange(400)
        masses = share * base.pmf(self.values)
        masses[0] = 1 - masses[1:].sum()
        self.table = stats.rv_discrete(values=(self.values, masses))

    def __getattr__(self, name):
        return getattr(self.table, name)


class WithAtoms:
    """A continuous distribution, with the chances ``zero`` of 0 and ``one`` of 1."""

    def __init__(self, base, zero, one=0):
        self.base, self.zero, self.one, self.share = base, zero, one, 1 - zero - one

    def logpdf(self, y):
        return np.log(
            np.select([y == 0, (y == 1) & (self.one > 0)], [self.zero, self.one], self.share * self.base.pdf(y))
        )

    def cdf(self, y):
        return self.zero * (y >= 0) + self.share * self.base.cdf(y) + self.one * (y >= 1)

    def sf(self, y):
        return 1 - self.cdf(np.array(y))

    def ppf(self, p):
        return self.base.ppf(np.clip((np.array(p) - self.zero) / self.share, 0, 1))

    def rvs(self, size, random_state):
        part = random_state.choice(3, size, p=[self.zero, self.one, self.share])
        return np.where(part < 2, part, self.base.rvs(size, random_state=random_state))


def categories(p):
    return stats.rv_discrete(values=(np.arange(len(p)), p))


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


@dataclass(frozen=True)
class Case:
    truth: dict
    scipy: object
    options: dict = field(default_factory=dict)

    def logp(self, y):
        return self.scipy.logpmf(y) if hasattr(self.scipy, "logpmf") else self.scipy.logpdf(y)


COVARIANCE = np.array([[1, 0.6, -0.2], [0.6, 4, 0.4], [-0.2, 0.4, 0.5]])
CUTPOINTS = np.array([-1, 0.5, 1.5])
CASES = {
    "normal": Case({"mu": 3, "sigma": 2}, stats.norm(3, 2)),
    "student_t": Case({"nu": 4, "mu": 3, "sigma": 2}, stats.t(4, 3, 2)),
    "cauchy": Case({"alpha": 1, "beta": 2}, stats.cauchy(1, 2)),
    "laplace": Case({"mu": 1, "b": 2}, stats.laplace(1, 2)),
    "logistic": Case({"mu": 1, "s": 2}, stats.logistic(1, 2)),
    "skew_normal": Case({"mu": 1, "sigma": 2, "alpha": 3}, stats.skewnorm(3, 1, 2)),
    "gumbel": Case({"mu": 1, "beta": 2}, stats.gumbel_r(1, 2)),
    "gev": Case({"mu": 1, "sigma": 2, "xi": 0.2}, stats.genextreme(-0.2, 1, 2)),
    "generalized_pareto": Case({"sigma": 2, "xi": 0.2}, stats.genpareto(0.2, scale=2)),
    "uniform": Case({"lower": 1, "upper": 4}, stats.uniform(1, 3)),
    "von_mises": Case({"mu": 2.5, "kappa": 2}, stats.vonmises(2, 2.5)),
    "mv_normal": Case({"mu": [1, 2, 3], "cov": COVARIANCE}, stats.multivariate_normal([1, 2, 3], COVARIANCE)),
    "exponential": Case({"lam": 0.25}, stats.expon(scale=4)),
    "gamma": Case({"alpha": 3, "beta": 2}, stats.gamma(3, scale=0.5)),
    "lognormal": Case({"mu": 1, "sigma": 0.5}, stats.lognorm(0.5, scale=np.e)),
    "weibull": Case({"alpha": 1.5, "beta": 3}, stats.weibull_min(1.5, scale=3)),
    "wald": Case({"mu": 2, "lam": 3}, stats.invgauss(2 / 3, scale=3)),
    "pareto": Case({"alpha": 3, "m": 2}, stats.pareto(3, scale=2)),
    "beta": Case({"alpha": 2, "beta": 5}, stats.beta(2, 5)),
    "hurdle_gamma": Case({"psi": 0.7, "alpha": 3, "beta": 2}, WithAtoms(stats.gamma(3, scale=0.5), 0.3)),
    "zero_one_inflated_beta": Case(
        {"zoi": 0.4, "coi": 0.375, "alpha": 2, "beta": 5}, WithAtoms(stats.beta(2, 5), 0.25, 0.15)
    ),
    "poisson": Case({"mu": 3}, stats.poisson(3)),
    "negative_binomial": Case({"mu": 4, "alpha": 2}, negative_binomial(4, 2)),
    "geometric": Case({"p": 0.3}, stats.geom(0.3)),
    "zero_inflated_poisson": Case({"psi": 0.7, "mu": 3}, WithZeros(stats.poisson(3), 0.7)),
    "zero_inflated_negative_binomial": Case({"psi": 0.7, "mu": 5, "alpha": 3}, WithZeros(negative_binomial(5, 3), 0.7)),
    "hurdle_poisson": Case({"psi": 0.7, "mu": 3}, WithZeros(stats.poisson(3), 0.7 / -np.expm1(-3))),
    "bernoulli": Case({"p": 0.3}, stats.bernoulli(0.3)),
    "binomial": Case({"p": 0.3}, stats.binom(10, 0.3), {"trials": 10}),
    "beta_binomial": Case({"alpha": 2, "beta": 3}, stats.betabinom(10, 2, 3), {"trials": 10}),
    "categorical": Case({"p": [0.2, 0.3, 0.5]}, categories([0.2, 0.3, 0.5])),
    "ordered_logistic": Case({"cutpoints": CUTPOINTS}, categories(np.diff(np.r_[0, special.expit(CUTPOINTS), 1]))),
    "ordered_probit": Case({"cutpoints": CUTPOINTS}, categories(np.diff(np.r_[0, special.ndtr(CUTPOINTS), 1]))),
}
REGRESSIONS = [name for name, family in FAMILIES.items() if (family.regression or family).location]
NO_TAILS = ("mv_normal", "bernoulli", "categorical")
CENSORABLE = [name for name in CASES if name not in NO_TAILS]


@cache
def sample(name, n=201):
    y = CASES[name].scipy.rvs(size=n, random_state=np.random.default_rng(len(name) + n))
    return (y + np.pi) % (2 * np.pi) - np.pi if name == "von_mises" else y


def iid(name, n=201, **options):
    return pmlik.iid(sample(name, n), name, **CASES[name].options, **options)


def regression(name, formula="y ~ x + g", **options):
    """The predictors are related to the response through its ranks, whatever the family."""
    y, rng = sample(name), np.random.default_rng(0)
    score = stats.norm.ppf(stats.rankdata(y) / (len(y) + 1))
    frame = {"y": y, "x": 3 + 0.3 * score + rng.normal(size=len(y)), "g": rng.choice(list("abc"), len(y))}
    frame["site"] = np.argsort(np.argsort(score + 1.5 * rng.normal(size=len(y)))) // 17
    return pmlik.regression(formula, frame, name, **CASES[name].options, **options)


def intervals(name):
    """Every other row is censored: on the left, in an interval or on the right, by its size."""
    y = sample(name).astype(float)
    cuts = np.r_[-np.inf, np.quantile(y, [0.2, 0.5, 0.75], method="lower"), np.inf]
    cell, censored = np.searchsorted(cuts, y) - 1, np.arange(len(y)) % 2 == 0
    return np.where(censored, cuts[cell], y), np.where(censored, cuts[cell + 1], y)


def logistic_rows(n, slopes, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, len(slopes)))
    return {f"x{at}": column for at, column in enumerate(x.T)} | {"y": rng.binomial(1, special.expit(x @ slopes - 0.3))}
