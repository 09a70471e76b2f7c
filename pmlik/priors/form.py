"""A prior without its numbers, and the code that is compiled for it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from pmlik.algebra.calculus import gradient, split_support
from pmlik.algebra.expression import symbol
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import translate
from pmlik.domains import Domain
from pmlik.internals import default_transform, support_point

WHOLE_LINE = (-math.inf, math.inf)


def overlap(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return max(one[0], other[0]), min(one[1], other[1])


def is_logit_normal(dist: Any) -> bool:
    """PyMC makes it as a custom distribution, which has no transform."""
    return type(dist.owner.op).__name__.endswith("LogitNormal")


def support_of(dist: Any) -> tuple[Any, Any]:
    """The ends of a PyMC distribution's support, which its default transform knows."""
    if is_logit_normal(dist):
        return 0, 1
    transform = default_transform(dist)
    if hasattr(transform, "args_fn"):
        low, high = transform.args_fn(*dist.owner.inputs)
        return -math.inf if low is None else low, math.inf if high is None else high
    known = {"log": (0, math.inf), "logodds": (0, 1), "simplex": (0, 1), "circular": (-math.pi, math.pi)}
    return known.get(getattr(transform, "name", ""), WHOLE_LINE)


def resized(dist: Any, shape: tuple[int, ...]) -> Any:
    return change_dist_size(dist, shape[: len(shape) - dist.owner.op.ndim_supp])


@dataclass(frozen=True)
class Form:
    """Priors of one form share their compiled code."""

    name: str
    keywords: tuple[str, ...]
    truncation: tuple[float, float] = WHOLE_LINE
    opaque: Any = None
    parts: tuple[Form, ...] = ()

    @property
    def flat(self) -> bool:
        return self.name in ("Flat", "HalfFlat")

    def own(self, arguments: Mapping[str, Any], at: int) -> dict[str, Any]:
        """Its arguments, from those of the mixture that has it as part ``at``."""
        return {key: arguments[f"{key}[{at}]"] for key in self.keywords}

    def distribution(self, **arguments: Any) -> Any:
        if self.parts:
            return self._mixture(arguments)
        dist = getattr(pm, self.name).dist(**arguments) if self.opaque is None else self.opaque.owner.clone().out
        if self.truncation == WHOLE_LINE:
            return dist
        return pm.Truncated.dist(dist, *(end if math.isfinite(end) else None for end in self.truncation))

    def _share_within(self, ends: tuple[float, float], arguments: Mapping[str, Any]) -> Any:
        dist = replace(self, truncation=WHOLE_LINE).distribution(**arguments)
        low, high = (pt.exp(pm.logcdf(dist, end)) if math.isfinite(end) else float(end > 0) for end in ends)
        return high - low

    def _mixture(self, arguments: Mapping[str, Any]) -> Any:
        """PyMC cannot truncate a mixture, so each part is truncated, and its weight loses the mass that it did."""
        weights, dists = [], []
        for at, part in enumerate(self.parts):
            own, weight, ends = (
                part.own(arguments, at),
                arguments[f"w[{at}]"],
                overlap(self.truncation, part.truncation),
            )
            if ends != part.truncation:
                weight = weight * part._share_within(ends, own) / part._share_within(part.truncation, own)
            weights.append(weight)
            dists.append(replace(part, truncation=ends).distribution(**own))
        return pm.Mixture.dist(pt.stack(weights) / pt.sum(weights), dists)

    def express(self, build: Callable[..., Any], given: Mapping[str, Any], interior: bool = True) -> np.ndarray:
        """Translate ``build(dist, **rest)``. Arguments that are not given become symbols."""

        def graph(**variables: Any) -> Any:
            return build(self.distribution(**{key: variables.pop(key) for key in self.keywords}), **variables)

        return translate(graph, {key: symbol(key) for key in self.keywords} | dict(given), interior)


@cache
def landmarks(form: Form) -> Program:
    builds = [lambda dist: support_of(dist)[0], lambda dist: support_of(dist)[1], support_point]
    return compile_program([form.express(build, {}, interior=False).flat[0] for build in builds])


@cache
def log_density(form: Form) -> Program:
    return compile_program([form.express(pm.logp, {"value": symbol("value")}, interior=False).item()])


@cache
def second_derivative(form: Form, domain: Domain) -> tuple[Program, bool]:
    """Of the log density in the domain's coordinate, and whether it changes with that."""
    coordinate = symbol("coordinate", varies=True)
    logp = split_support(form.express(pm.logp, {"value": domain.constrain(coordinate)}).item())[0]
    [second] = gradient(gradient(logp, [coordinate])[0], [coordinate])
    return compile_program([second]), second.varies
