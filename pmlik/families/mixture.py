"""Finite mixtures of any family, as families themselves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.domains import Simplex
from pmlik.errors import InputError
from pmlik.families.family import Family
from pmlik.families.sample import Sample


def split_start(base: Family, sample: Sample, shares: np.ndarray) -> dict[str, Any]:
    """Starting values from the share of each row (columns) that belongs to each component (rows).

    Every row keeps a trace of weight in every component, so that none starts with no spread.
    """
    weights = sample.weight * (shares + 1e-3 / shares.shape[1])
    starts = [base.starting_values(replace(sample, weight=weight)) for weight in weights]
    own = {name: np.array([start[name] for start in starts]) for name in base.domains}
    return {"w": weights.sum(axis=1) / weights.sum(), **own}


def component_parameters(base: Family, w: Any, parameters: dict[str, Any]) -> list[dict[str, Any]]:
    shared = {"n": parameters["n"]} if base.trials else {}
    return [{name: parameters[name][k] for name in base.domains} | shared for k in range(w.type.shape[-1])]


@cache
def mixture_of(base: Family, components: int) -> Family:
    if base.bounds or base.support in ("binary", "category"):
        reason = "its support depends on its parameters" if base.bounds else "it would not be identified"
        raise InputError(f"pmlik cannot fit a mixture of the {base.name} family: {reason}.")

    def dist(w: Any, **parameters: Any) -> Any:
        return pm.Mixture.dist(w, [base.distribution(**part) for part in component_parameters(base, w, parameters)])

    def logp(y: Any, w: Any, **parameters: Any) -> Any:
        joint = [
            pt.log(w[..., k]) + base.log_density(y, **part)
            for k, part in enumerate(component_parameters(base, w, parameters))
        ]
        return pt.logsumexp(pt.stack(joint), axis=0)

    def mean(w: Any, **parameters: Any) -> Any:
        assert base.mean
        return sum(w[..., k] * base.mean(**part) for k, part in enumerate(component_parameters(base, w, parameters)))

    def start(sample: Sample) -> dict[str, Any]:
        position = np.atleast_2d(sample.y)[0] / np.maximum(sample.trials, 1)
        cuts = replace(sample, y=position).quantile(np.arange(1, components) / components)
        return split_start(base, sample, np.searchsorted(cuts, position) == np.arange(components)[:, None])

    def coords(levels: Sequence[Any]) -> dict[str, Any]:
        along = {"component": range(components)}
        return {"w": along} | {v.name: {**along, **v.coords} for v in base.variables(levels)}

    return Family(
        f"{base.name} mixture",
        {"w": Simplex(), **base.parameters},
        dist if base.dist else None,
        logp=logp,
        support=base.support,
        mean=mean if base.mean else None,
        start=start,
        priors=lambda sample: {"w": f"Dirichlet(a={[2] * components})"},
        levels_off=list(base.parameters),
        shape="unbounded",
        trials=base.trials,
        coords=coords,
        multivariate=base.multivariate,
        component=base,
    )
