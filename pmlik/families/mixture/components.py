"""A mixture's components in NumPy: each row's membership, their order, and whether one has collapsed.

``values`` are batches of every parameter, over (point, component) and then the parameter's own axes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from pmlik.algebra.expression import log_sum_exp, named, symbol, symbols
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import translate
from pmlik.families.censoring import log_row
from pmlik.families.family import Family
from pmlik.families.sample import Sample
from pmlik.parameters import Values

type Shapes = tuple[tuple[str, tuple[int, ...]], ...]

# A component is spurious if it holds few rows and they are this much denser than the rest, in logs.
_DENSER_WITH_FEW_ROWS = np.log(12)
# With hardly more rows than columns, a component's covariance is fitted exactly, so much less will do.
_DENSER_WITH_EXACT_FIT, _SPARE_ROWS = 1.0, 1.1
_MEMBER = 0.01  # the least probability of belonging to a component that makes a row count as its own
_FINITE_ENDS = (("lower",), ("upper",), ("lower", "upper"))


class Memberships(NamedTuple):
    """Each over (component, point, row)."""

    log_conditional: np.ndarray
    log_joint: np.ndarray
    probability: np.ndarray


def _compiled(build: Callable[..., Any], base: Family, shapes: Shapes) -> Program:
    arguments = {name: symbols(name, shape) for name, shape in shapes} | ({"n": symbol("n")} if base.trials else {})
    return compile_program([translate(build, arguments, interior=False).item()])


@cache
def _log_row(base: Family, shapes: Shapes, ends: tuple[str, ...]) -> Program:
    """``ends`` are the finite ones of a censored row."""

    def build(y: Any, **given: Any) -> Any:
        limits = {end: given.pop(f"limit {end}") for end in ends}
        return log_row(base, y, limits, given)

    return _compiled(build, base, (*shapes, *((f"limit {end}", ()) for end in ends)))


@cache
def _position(base: Family, shapes: Shapes) -> Program:
    """The (first) mean; the location, or else the first parameter, of a family that has no mean."""
    position = base.mean or (lambda **parameters: parameters[base.location or next(iter(base.parameters))])
    return _compiled(lambda **parameters: pt.flatten(position(**parameters))[0], base, shapes)


def _inputs(base: Family, values: Values) -> tuple[Shapes, dict[str, Any]]:
    """One component's shapes, and each symbol's values over (component, point, 1)."""
    inputs: dict[str, Any] = {}
    for name in base.domains:
        entries = values[name].reshape(*values[name].shape[:2], -1).T
        inputs |= named(name, entries[..., None])
    return tuple((name, values[name].shape[2:]) for name in base.domains), inputs


@np.errstate(all="ignore")
def memberships(base: Family, sample: Sample, values: Values) -> Memberships:
    shapes, inputs = _inputs(base, values)
    shapes += (("y", sample.y.shape[:-1]),)
    inputs |= named("y", np.atleast_2d(sample.y)) | {"n": sample.trials}

    def with_chances(logs: Any, first: str, second: str) -> Any:
        """Rows that have either of those limits take the log of the chance between them."""
        lower, upper = (sample.limits.get(name, np.inf) for name in (first, second))
        kinds = np.isfinite(lower) + 2 * np.isfinite(upper)
        for kind, ends in enumerate(_FINITE_ENDS, 1):
            if (rows := kinds == kind).any():
                own = {"limit lower:0": np.where(rows, lower, 0), "limit upper:0": np.where(rows, upper, 0)}
                logs = np.where(rows, _log_row(base, shapes, ends)(inputs | own)[0], logs)
        return logs

    logs = with_chances(_log_row(base, shapes, ())(inputs)[0], "lower", "upper")
    sampled, log_weights = with_chances(0.0, "low", "high"), np.log(values["w"].T[..., None])
    joint = logs + (log_weights - log_sum_exp(sampled + log_weights))
    return Memberships(np.broadcast_to(logs - sampled, joint.shape), joint, np.exp(joint - log_sum_exp(joint)))


@np.errstate(all="ignore")
def ordering(base: Family, values: Values) -> np.ndarray:
    """For each point, the permutation that puts its components in order."""
    shapes, inputs = _inputs(base, values)
    [positions] = _position(base, shapes)(inputs | {"n": np.float64(1)})
    return np.argsort(positions[..., 0].T, axis=-1, kind="stable")


@np.errstate(all="ignore")
def collapsed(base: Family, sample: Sample, values: Values, free_parameters: int) -> tuple[np.ndarray, np.ndarray]:
    """At one point, the components far more concentrated than the rest: on a few rows, and on many that tie."""
    logs, _, shares = (each[:, 0] for each in memberships(base, sample, values))
    shares = shares * sample.is_exact  # only a density can be unbounded
    counts, sums = shares @ sample.weight, (shares * np.where(shares > 0, logs, 0)) @ sample.weight
    denser = sums / counts - (sums.sum() - sums) / (counts.sum() - counts)
    has_few_rows = counts < 2 * free_parameters / len(counts) + 2
    fits_exactly = counts < len(np.atleast_2d(sample.y)) + _SPARE_ROWS
    on_few = (has_few_rows & (denser > _DENSER_WITH_FEW_ROWS)) | (fits_exactly & (denser > _DENSER_WITH_EXACT_FIT))
    on_ties = ~fits_exactly & (denser > _DENSER_WITH_FEW_ROWS)
    for at in np.flatnonzero(on_ties):
        members = np.atleast_2d(sample.y)[:, shares[at] > _MEMBER]
        on_ties[at] = members.size and np.linalg.matrix_rank(members - members[:, :1]) < len(members)
    return on_few, on_ties
