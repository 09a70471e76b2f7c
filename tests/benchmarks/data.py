"""Simulated data for the benchmarks."""

import numpy as np
import pandas as pd
from scipy.special import expit


def predictors(n, count, seed=0):
    """Columns with correlation 0.5, a linear predictor with an sd near 0.7, and the formula's terms."""
    rng = np.random.default_rng([seed, n, count])
    x = (rng.normal(size=(count, n)) + rng.normal(size=n)) / np.sqrt(2)
    frame = pd.DataFrame({f"x{at}": column for at, column in enumerate(x)})
    return frame, rng.normal(size=count) / np.sqrt(count) @ x, " + ".join(frame.columns), rng


RESPONSES = {
    "normal": lambda eta, rng: eta + rng.normal(size=len(eta)),
    "bernoulli": lambda eta, rng: rng.binomial(1, expit(eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, rng: rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
    "gamma": lambda eta, rng: rng.gamma(3, np.exp(eta) / 3),
    "student_t": lambda eta, rng: eta + rng.standard_t(4, len(eta)),
    "weibull": lambda eta, rng: np.exp(eta) * rng.weibull(1.5, len(eta)),
    "beta": lambda eta, rng: rng.beta(20 * expit(eta), 20 * expit(-eta)).clip(1e-9, 1 - 1e-9),
    "zero_inflated_poisson": lambda eta, rng: rng.poisson(np.exp(1 + eta)) * (rng.random(len(eta)) < 0.7),
    "categorical": lambda eta, rng: (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1),
    "ordered_logistic": lambda eta, rng: np.searchsorted([-1, 0, 1], eta + rng.logistic(size=len(eta))),
}


def regression(family, n, count, seed=0):
    """A frame with the response ``y``, and its formula."""
    frame, eta, terms, rng = predictors(n, count, seed)
    return frame.assign(y=RESPONSES[family](eta, rng)), f"y ~ {terms}"


def grouped(family, n, groups):
    frame, eta, terms, rng = predictors(n, 2)
    g = rng.integers(0, groups, n)
    return frame.assign(g=g, y=RESPONSES[family](eta + 0.8 * rng.normal(size=groups)[g], rng)), f"y ~ {terms}"


def crossed(family, n, levels, sd=0.8):
    """Random intercepts for each grouping. The first is balanced, and the others are assigned at random."""
    frame, eta, terms, rng = predictors(n, 2)
    for at, (name, count) in enumerate(levels.items()):
        frame[name] = rng.integers(0, count, n) if at else np.arange(n) % count
        eta, terms = eta + sd * rng.normal(size=count)[frame[name]], f"{terms} + (1|{name})"
    return frame.assign(y=RESPONSES[family](eta, rng)), f"y ~ {terms}"


def matrix(frame):
    return frame.filter(regex=r"^x").to_numpy()


def with_constant(frame):
    return np.column_stack([np.ones(len(frame)), matrix(frame)])
