"""Draws from a built model's priors."""

import numpy as np

from pmlik.density.rows.priors import RowPriors
from pmlik.domains import Correlations, Ordered, Simplex
from pmlik.parameters import Values, Variable
from pmlik.priors.hyperparameters import ancestry
from pmlik.priors.labelled import ByLabel
from pmlik.priors.prior import Prior


def draw_correlations(eta: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    shapes = Correlations().lkj_shapes(np.empty(shape[-1]), eta)
    return Correlations().constrain(np.arctanh(2 * rng.beta(shapes, shapes, shape) - 1))


def proper_form(variable: Variable, prior: Prior) -> Prior:
    """PyMC's name for a prior that is flat over the variable's domain."""
    if not (prior.flat or prior.is_jeffreys):
        return prior
    low, high = max(variable.domain.low, np.min(prior.support[0])), variable.domain.high
    if isinstance(variable.domain, Simplex):
        return Prior("Dirichlet", {"a": np.ones(variable.shape[-1])})
    if isinstance(variable.domain, Correlations):
        return Prior("LKJCorr", {"eta": 1.0})
    if np.isfinite([low, high]).all():
        return Prior("Uniform", {"lower": low, "upper": high})
    return Prior("HalfFlat" if low == 0 else "Flat")


def _draw(variable: Variable, prior: Prior, known: Values, count: int, rng: np.random.Generator) -> np.ndarray:
    shape = (count, *variable.shape)
    if isinstance(prior, ByLabel):
        entry = Variable(variable.name, domain=variable.domain)
        return np.stack([_draw(entry, piece, known, count, rng) for piece in prior.pieces], axis=1).reshape(shape)
    own = proper_form(variable, prior)
    if own.flat or prior.is_jeffreys or any(np.isnan(known[name]).any() for name in prior.parents.values()):
        return np.full(shape, np.nan)
    if own.name == "LKJCorr":
        return draw_correlations(float(own.arguments["eta"]), shape, rng)
    parents = {name: known[name].reshape(count, *[1] * len(variable.shape)) for name in prior.parents.values()}
    return own.given(parents).draw(shape, rng)


def draw_priors(priors: RowPriors, count: int, rng: np.random.Generator) -> Values:
    """Parents first. An improper prior's are NaN, and nothing is put in order."""
    draws: Values = {}
    for variable in sorted(priors.layout.variables, key=lambda v: ancestry(priors.stated[v.name], priors.stated)):
        draws[variable.name] = _draw(variable, priors.stated[variable.name], draws, count, rng)
    return draws


def as_parameters(priors: RowPriors, draws: Values) -> Values:
    """Those draws with ordered values in order, and a centred intercept moved back from the covariate means."""
    layout, shear = priors.layout, priors.shear
    draws = draws | {v.name: np.sort(draws[v.name], axis=-1) for v in layout.variables if isinstance(v.domain, Ordered)}
    if shear is None:
        return draws
    points, slopes = layout.unconstrain(draws), shear - np.eye(len(shear))
    for at in np.flatnonzero(slopes.any(axis=1)):
        used = np.flatnonzero(slopes[at])  # an improper prior's NaN must reach nothing else
        points[:, at] -= points[:, used] @ slopes[at, used]
    return draws | {name: value for name, value in layout.constrain(points).items() if priors.stated[name].centred}
