"""Long sums within a row, which an elementwise formula holds as single operations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.scalar import ScalarOp, upgrade_to_float
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from pmlik.parallel import THREAD_CHUNK, chunks

# An arc that starts between -π and π meets at most these half turns: either side of two of the density's peaks.
_PEAKS, _AWAY_FROM_PEAK = 2 * np.pi * np.array([0, 0, 1, 1]), np.array([-1, 1, -1, 1])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_NEGLIGIBLE = 36  # a fall in the log density, to a double's last digit


def _in_chunks(function: Callable[..., np.ndarray], arguments: Sequence[Any], terms: int) -> np.ndarray:
    """A few rows at a time, as each has so many terms."""
    arrays = np.broadcast_arrays(*arguments)
    flat, found = [each.ravel() for each in arrays], np.empty(arrays[0].size)
    for part in chunks(found.size, terms, THREAD_CHUNK):
        found[part] = function(*(each[part] for each in flat))
    return found.reshape(arrays[0].shape)


def _log_terms(xp: Any, k: Any, n: Any, a: Any, b: Any) -> Any:
    """Terms 1 to k along a new last axis, in NumPy or PyTensor. Each is a ratio times the one before."""
    j = xp.arange(xp.where(k > 1, k, 1).max())
    k, n, a, b = (each[..., None] for each in (k, n, a, b))
    left = xp.maximum(n - j, 1)
    ratios = left / (j + 1) * (a + j) / (b + (left - 1))
    return xp.where(j < k, xp.cumsum(xp.log(ratios), axis=-1), -np.inf)


def beta_binomial_series(*arguments: Any) -> np.ndarray:
    """`log_beta_binomial_series` in NumPy."""

    def of_rows(*own: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, special.logsumexp(_log_terms(np, *own), axis=-1))

    return _in_chunks(of_rows, arguments, int(np.nanmax(arguments[0], initial=1)))


class _Series(ScalarOp):
    nin = 4
    output_types_preference = staticmethod(upgrade_to_float)
    nfunc_spec = (f"{__name__}.beta_binomial_series", 4, 1)


def log_beta_binomial_series(k: Any, n: Any, a: Any, b: Any) -> Any:
    """log(P(Y ≤ k) / P(Y = 0)) in PyTensor: one operation for a row's formula, and written out for PyMC's rows."""
    k, n, a, b = map(pt.as_tensor, (k, n, a, b))
    if not k.ndim:
        return Elemwise(_Series())(k, n, a, b)
    terms = _log_terms(pt, k, n, a, b)
    return pt.logsumexp(pt.concatenate([pt.zeros_like(terms[..., :1]), terms], axis=-1), axis=-1)


def _log_arc(xp: Any, start: Any, width: Any, kappa: Any) -> Any:
    """Gauss-Legendre's rule on each half turn, from its end that is nearer a peak and until the rest is negligible."""
    start = start - 2 * np.pi * xp.floor((start + np.pi) / (2 * np.pi))
    start, width, kappa = (each[..., None] for each in (start, width, kappa))
    ends = [xp.clip(_AWAY_FROM_PEAK * (end - _PEAKS), 0, np.pi) for end in (start, start + width)]
    near, far = xp.minimum(*ends), xp.maximum(*ends)
    reach = xp.sin(near / 2) ** 2 + _NEGLIGIBLE / (2 * kappa)
    far = xp.minimum(far, xp.where(reach < 1, 2 * xp.arcsin(xp.sqrt(xp.where(reach < 1, reach, 0.5))), np.pi))
    logs = -2 * kappa[..., None] * xp.sin((near[..., None] + (far - near)[..., None] * (_NODES + 1) / 2) / 2) ** 2
    is_used = (far > near)[..., None]
    highest = xp.where(is_used, logs, -np.inf).max(axis=(-2, -1))
    terms = xp.exp(xp.where(is_used, logs - highest[..., None, None], 0)) * _WEIGHTS / 2
    return highest + xp.log((terms.sum(axis=-1) * (far - near)).sum(axis=-1))


def von_mises_arc(*arguments: Any) -> np.ndarray:
    """`log_von_mises_arc` in NumPy."""
    return _in_chunks(partial(_log_arc, np), arguments, len(_PEAKS) * len(_NODES))


class _Arc(ScalarOp):
    nin = 3
    output_types_preference = staticmethod(upgrade_to_float)
    nfunc_spec = (f"{__name__}.von_mises_arc", 3, 1)


def log_von_mises_arc(start: Any, width: Any, kappa: Any) -> Any:
    """The log of the integral of exp(kappa (cos t - 1)) over an arc, in the two forms of the series above."""
    start, width, kappa = map(pt.as_tensor, (start, width, kappa))
    return _log_arc(pt, start, width, kappa) if start.ndim else Elemwise(_Arc())(start, width, kappa)
