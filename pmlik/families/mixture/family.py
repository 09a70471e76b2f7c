"""The `Family` of a mixture, which answers for itself wherever one differs from other families."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.domains import Simplex
from pmlik.errors import InputError, listing
from pmlik.families.family import Family, Spurious
from pmlik.families.mixture import components
from pmlik.families.mixture.clustering import clusterings, split_start
from pmlik.families.sample import Sample
from pmlik.parameters import Layout, Values, Variable, batch_size

_SAME_HEIGHT = 0.05  # clusterings whose log-likelihoods are closer than this lead to one maximum
_STARTS_PER_COMPONENT = 2


def _with_fixed(values: Values, fixed: Mapping[str, np.ndarray]) -> Values:
    return values | {name: np.broadcast_to(value, (batch_size(values), *value.shape)) for name, value in fixed.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Family):
    _: KW_ONLY
    component: Family
    count: int
    log_joints: Callable[..., Any]  # like ``logp``, but for each component with its weight

    has_own_starts = True

    def __reduce__(self) -> tuple[Any, ...]:
        return mixture_of, (self.component, self.count)

    @property
    def base(self) -> Family:
        return self.component

    @property
    def builder(self) -> tuple[str, dict[str, int]]:
        return "mixture", {"components": self.count}

    @property
    def part_names(self) -> list[str]:
        return [f"component {at}" for at in range(self.count)]

    def reported(self, variables: Sequence[Variable]) -> list[Variable]:
        return self.component.reported(variables)

    def report(self, values: Values) -> Values:
        return self.component.report(values)

    def unreport(self, values: Values) -> Values:
        return self.component.unreport(values)

    def is_exchangeable(self, fixed: Mapping[str, np.ndarray]) -> bool:
        return all((value == value[0]).all() for value in fixed.values())

    def ordering(self, values: Values, fixed: Mapping[str, np.ndarray]) -> np.ndarray:
        return components.ordering(self.component, _with_fixed(values, fixed))

    def memberships(self, sample: Sample, values: Values, fixed: Mapping[str, np.ndarray]) -> Values:
        found = components.memberships(self.component, sample, _with_fixed(values, fixed))
        conditional, joint = np.exp(found.log_conditional), np.exp(found.log_joint)
        return {"conditional": conditional, "joint": joint, "probability": found.probability}

    @property
    def dispersions(self) -> dict[str, float | None]:
        return {}  # no count of rows belongs to one component

    def why_spurious(self, sample: Sample, values: Values, fixed: Mapping[str, np.ndarray]) -> Spurious | None:
        spreads = tuple(name for name in values if name not in ("w", "mu"))
        if self.values.discrete or not spreads:
            return None
        free = Layout(variable for variable in self.variables(sample.levels) if variable.name in values)
        on_few, on_ties = components.collapsed(self.component, sample, _with_fixed(values, fixed), free.size)
        if on_ties.any():
            names = listing(self.component.dispersions or spreads)
            remedy = f"Use fewer components, or fix {names} or give it a prior with a lower limit"
            return f"component {on_ties.argmax()} has collapsed onto tied values. {remedy}", spreads
        if on_few.any():
            return f"component {on_few.argmax()} has collapsed onto a few rows. Use fewer components, or find_MAP", ()
        return None

    def own_starts(self, sample: Sample, fixed: Mapping[str, np.ndarray]) -> list[Values]:
        found: dict[float, Values] = {}
        for height, values in clusterings(self.component, self.count, sample, fixed):
            is_new = all(abs(height - other) > _SAME_HEIGHT for other in found)
            free = {name: value[None] for name, value in values.items() if name not in fixed}
            if is_new and not self.why_spurious(sample, free, fixed):
                found[height] = values
        return [found[height] for height in sorted(found, reverse=True)[: _STARTS_PER_COMPONENT * self.count]]

    def require_testable_against(self, null: Family) -> None:
        if null.part_names != self.part_names:
            raise InputError("The number of components has no chi-square test: the null is not identified. Use rank.")

    def responses(self, parameters: Values, draw: Callable[[Family, Values], np.ndarray], rng: Any) -> np.ndarray:
        rows = np.arange(len(parameters["w"]))
        chosen = (rng.random((len(rows), 1)) > parameters["w"].cumsum(axis=1)[:, :-1]).sum(axis=1)
        own = {name: parameters[name][rows, chosen] for name in self.component.domains}
        return draw(self.component, own | ({"n": parameters["n"]} if self.trials else {}))


def _default_priors(base: Family, count: int, sample: Sample) -> dict[str, str]:
    """The scales' prior vanishes at zero, which holds the MAP back from collapsing onto a point."""
    spread = replace(sample, y=base.working[0](sample.y)).sd
    scales = dict.fromkeys(base.scales, f"LogNormal(mu={np.log(spread / 2).tolist()}, sigma=1.5)")
    return {"w": f"Dirichlet(a={[2] * count})", **scales, **(base.priors(sample) if base.priors else {})}


@cache
def mixture_of(base: Family, count: int) -> Family:
    if base.bounds or base.values.labelled or base.values.atoms:
        reason = "its support depends on its parameters" if base.bounds else "it would not be identified"
        raise InputError(f"pmlik cannot fit a mixture of the {base.name} family: {reason}.")

    # The component's axis comes after any rows, and before a parameter's own.
    own_axes = {v.name: (slice(None),) * len(v.shape) for v in base.variables(range(2))}

    def parts(parameters: dict[str, Any]) -> list[dict[str, Any]]:
        shared = {"n": parameters["n"]} if base.trials else {}
        return [
            {name: parameters[name][(..., k, *own_axes[name])] for name in base.domains} | shared for k in range(count)
        ]

    def dist(w: Any, **parameters: Any) -> Any:
        return pm.Mixture.dist(w, [base.distribution(**part) for part in parts(parameters)])

    def joints(log_chance: Callable[..., Any], /, *values: Any, w: Any, **parameters: Any) -> Any:
        return pt.stack([pt.log(w[..., k]) + log_chance(*values, **part) for k, part in enumerate(parts(parameters))])

    def mixed(log_chance: Callable[..., Any], /, *values: Any, **parameters: Any) -> Any:
        return pt.logsumexp(joints(log_chance, *values, **parameters), axis=0)

    def mean(w: Any, **parameters: Any) -> Any:
        assert base.mean
        return sum(w[..., k] * base.mean(**part) for k, part in enumerate(parts(parameters)))

    def start(sample: Sample) -> Values:
        position = np.atleast_2d(sample.y)[0] / np.maximum(sample.trials, 1)
        cuts = replace(sample, y=position).quantile(np.arange(1, count) / count)
        return split_start(base, sample, np.searchsorted(cuts, position) == np.arange(count)[:, None])

    def coords(levels: Sequence[Any]) -> dict[str, Any]:
        along = {"component": range(count)}
        return {"w": along} | {v.name: {**along, **v.coords} for v in base.variables(levels)}

    has_tails = base.logcdf or base.logsf or not base.values.discrete
    return Mixture(
        f"{base.name} mixture",
        {"w": Simplex(), **base.parameters},
        dist if base.dist else None,
        logp=partial(mixed, base.log_density),
        logcdf=partial(mixed, base.log_tail, False) if has_tails else None,
        logsf=partial(mixed, base.log_tail, True) if has_tails else None,
        log_between=base.log_between and partial(mixed, base.log_between),
        support=base.support,
        mean=mean if base.mean else None,
        start=start,
        priors=lambda sample: _default_priors(base, count, sample),
        levels_off=list(base.parameters),
        shape="unbounded",
        trials=base.trials,
        tails_are_sums=base.tails_are_sums,
        working=base.working,
        coords=coords,
        multivariate=base.multivariate,
        component=base,
        count=count,
        log_joints=partial(joints, base.log_density),
    )
