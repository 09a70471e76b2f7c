"""One PyMC variable whose entries have priors of different forms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.parameters import Variable
from pmlik.priors.labelled import ByLabel
from pmlik.priors.prior import Prior
from pmlik.sources.prior_draws import proper_form


class _Within(pm.distributions.transforms.Interval):
    """PyMC's is for independent entries, and these may belong to one density."""

    def __init__(self, low: Any, high: Any, axes: int) -> None:
        super().__init__(bounds_fn=lambda *_: (low, high))
        self.ndim_supp = axes

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return super().log_jac_det(value, *inputs).sum(axis=tuple(range(-self.ndim_supp, 0)))


def transform_within(low: Any, high: Any, axes: int = 0) -> Any:
    return _Within(low, high, axes) if np.isfinite([low, high]).any() else None


def labelled_distribution(prior: ByLabel, values: Mapping[str, Any]) -> tuple[Any, Any]:
    """With the transform that keeps each entry inside its own support. ``values`` has any parents."""
    shape, entry = prior.variable.shape, Variable(prior.variable.name, domain=prior.variable.domain)
    pieces = [proper_form(entry, piece) for piece in prior.pieces]
    names = list(dict.fromkeys(name for piece in pieces for name in piece.parents.values()))
    places = list(np.ndindex(shape))

    def given(parents: Any) -> list[Prior]:
        return [piece.given(dict(zip(names, parents, strict=True))) for piece in pieces]

    def logp(value: Any, _: Any, *parents: Any) -> Any:
        return sum(
            pm.logp(piece.distribution(), value[..., *at]) for piece, at in zip(given(parents), places, strict=True)
        )

    def random(_: Any, *parents: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        batch = tuple(size or ())
        return np.stack([piece.draw(batch, rng) for piece in given(parents)], axis=-1).reshape(*batch, *shape)

    axes = f"({','.join('abc'[: len(shape)])})"
    dist = pm.CustomDist.dist(
        np.nan_to_num(np.reshape([piece.centre for piece in pieces], shape), nan=1.0),
        *(values[name] for name in names),
        logp=logp,
        random=random,
        support_point=lambda rv, size, centres, *_: centres + pt.zeros_like(rv),
        signature=f"{axes}{',()' * len(names)}->{axes}",
        class_name="ByLabel",
    )
    low, high = (np.reshape(ends, shape) for ends in zip(*(piece.support for piece in pieces), strict=True))
    return dist, transform_within(low, high, len(shape))
