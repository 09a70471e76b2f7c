"""Averages over the population of groups, in which each row's linear predictors are jointly normal."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from pmlik.algebra.matrices import cholesky
from pmlik.density.groups.quadrature import normal_nodes
from pmlik.density.rows.slots import Linear
from pmlik.design.columns.response import Table
from pmlik.design.design import Design
from pmlik.design.matrices.predictors import GroupTerm
from pmlik.parameters import Values, batch_size

# One predictor takes the trapezium rule, whose error falls faster than any power of the step as that is halved.
_REACH, _MOST_HALVINGS, _SETTLED = 7, 8, 1e-4  # in sds; a relative change after which the error is near its square
_MOST_TILT = 12  # under a log link the mean is set by groups as many sds out as the sd is large
# Several take a grid of about so many Gauss-Hermite nodes, or where that would be too coarse, as many Sobol points.
_NODES, _MOST_FOR_A_GRID = 2048, 4


def draw_effects(design: Design, group: GroupTerm, natural: Values, count: int, rng: np.random.Generator) -> np.ndarray:
    """Effects for ``count`` groups, over (draw, group, effect)."""
    return rng.standard_normal((batch_size(natural), count, len(group.effects))) @ group.roots(design.fixed, natural).mT


def predictor_roots(design: Design, slots: Sequence[Linear], table: Table, natural: Values) -> np.ndarray:
    """The Cholesky factor of the covariance that group effects give those predictors, over (draw, row)."""
    covariance = np.zeros((batch_size(natural), len(table["weight"]), len(slots), len(slots)))
    for group in design.groups:
        own = [(at, effect) for at, slot in enumerate(slots) for effect in slot.effects if effect.key == group.key]
        covariates = np.zeros((len(table["weight"]), len(slots), len(group.effects)))
        for place, (at, effect) in enumerate(own):
            covariates[:, at, place] = effect.covariate(table)
        loadings = np.einsum("rse,def->drsf", covariates, group.roots(design.fixed, natural), optimize=True)
        covariance += np.einsum("drsf,drtf->drst", loadings, loadings)
    with np.errstate(all="ignore"):
        return np.nan_to_num(cholesky(covariance), posinf=0, neginf=0)  # it may be singular


@cache
def _grid(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    if dimensions <= _MOST_FOR_A_GRID:
        return normal_nodes(int(_NODES ** (1 / dimensions)), dimensions)
    from scipy.stats import qmc  # slow to import

    return special.ndtri(qmc.Sobol(dimensions, rng=0).random(_NODES)), np.full(_NODES, 1 / _NODES)


@np.errstate(all="ignore")
def averaged(
    function: Callable[[Mapping[str, Any]], np.ndarray], centres: Mapping[str, np.ndarray], roots: np.ndarray
) -> np.ndarray:
    """The expectation of a function of some predictors, given their ``centres`` and their `predictor_roots`."""

    def total(nodes: np.ndarray, weights: np.ndarray) -> Any:
        return sum(
            weight
            * function({name: centre + roots[..., at, :] @ z for at, (name, centre) in enumerate(centres.items())})
            for z, weight in zip(nodes, weights, strict=True)
        )

    def at_steps(z: np.ndarray, step: float) -> Any:
        return total(z[:, None], step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))

    if len(centres) > 1:
        return total(*_grid(len(centres)))
    reach = _REACH + min(np.ceil(roots.max()), _MOST_TILT)
    found = at_steps(np.arange(-reach, reach + 1), 1)
    for step in 0.5 ** np.arange(1, _MOST_HALVINGS + 1):
        before, found = found, found / 2 + at_steps(np.arange(step - reach, reach, 2 * step), step)
        if not (np.abs(found - before) > _SETTLED * np.abs(found)).any():
            break
    return found
