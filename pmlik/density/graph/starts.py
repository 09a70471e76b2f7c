"""Starts for a wrapped model, of which nothing is known but the sizes of the numbers in it."""

from collections.abc import Sequence

import numpy as np

from pmlik.density.graph.compiled import CompiledModel
from pmlik.density.target import Target

_AROUND_THE_START, _FROM_THE_DATA = 64, 128  # candidates of each kind
_RADII = (1, 3)  # around the start, in multiples of each coordinate's size
_BEST, _THEN_EVERY = 3, 64  # the best candidates may share a basin, so a few from down the ranking are kept too
_NARROWEST = 2  # a scale is tried from an array's sd down to this many log units below it


def _from_data(arrays: Sequence[np.ndarray], unitless: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each location at a value from one of the arrays, and each scale near one's spread."""
    sources = rng.integers(len(arrays), size=(_FROM_THE_DATA, len(unitless)))
    places = np.array([rng.choice(each.ravel(), sources.shape) for each in arrays])
    log_spreads = np.log([each.std() for each in arrays])[sources] - rng.uniform(0, _NARROWEST, sources.shape)
    return np.where(unitless, log_spreads, np.take_along_axis(places, sources[None], 0)[0])


def scattered_starts(
    model: CompiledModel, target: Target, peak: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    count, start = _AROUND_THE_START + _FROM_THE_DATA, target.start
    sizes = np.where(target.unitless, 1, np.maximum(np.abs(start), 1))
    pool = start + sizes * rng.normal(size=(count, len(start))) * np.resize(_RADII, count)[:, None]
    if model.terms.arrays:
        pool[_AROUND_THE_START:] = _from_data(model.terms.arrays, target.unitless, rng)
    scores = target.value(pool)
    order = np.argsort(-scores)[: np.isfinite(scores).sum()]
    return list(pool[np.r_[order[:_BEST], order[_BEST::_THEN_EVERY]]])
