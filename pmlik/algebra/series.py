"""A sum whose length depends on the row, which an elementwise formula can hold only as one operation."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.scalar import ScalarOp, upgrade_to_float
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from pmlik.parallel import THREAD_CHUNK, chunks


def _log_terms(xp: Any, k: Any, n: Any, a: Any, b: Any) -> Any:
    """Terms 1 to k along a new last axis, in NumPy or PyTensor. Each is a ratio times the one before."""
    j = xp.arange(xp.maximum(k.max(), 1))
    k, n, a, b = (each[..., None] for each in (k, n, a, b))
    left = xp.maximum(n - j, 1)
    ratios = left / (j + 1) * (a + j) / (b + (left - 1))
    return xp.where(j < k, xp.cumsum(xp.log(ratios), axis=-1), -np.inf)


def beta_binomial_series(*arguments: Any) -> np.ndarray:
    """`log_beta_binomial_series` in NumPy, a few rows at a time."""
    arrays = np.broadcast_arrays(*arguments)
    k = arrays[0]
    flat, found = [each.ravel() for each in arrays], np.empty(k.size)
    for part in chunks(k.size, int(k.max(initial=1)), THREAD_CHUNK):
        found[part] = special.logsumexp(_log_terms(np, *(each[part] for each in flat)), axis=-1)
    return np.logaddexp(0, found).reshape(k.shape)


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
