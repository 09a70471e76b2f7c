"""Choosing the rule that integrates group effects out, by how far its error would move the maximum.

An *error* here is the largest such move of any parameter, in its standard errors.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pmlik import limits
from pmlik.density.groups.marginal import GroupMarginal
from pmlik.density.marginal import LAPLACE, MAXIMUM, Marginal, Rule, Structure, expand, rule_of, with_rule
from pmlik.density.posterior import Posterior
from pmlik.errors import FitError, InputError
from pmlik.inference.modes.bases import following
from pmlik.inference.modes.mode import Mode, NoMaximum
from pmlik.inference.modes.search import Search, find_modes, modes_near
from pmlik.inference.sampling.hamiltonian import Walk
from pmlik.parallel import serial_blas

TOLERATED_ERROR = 0.25
_NODES = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 101, 151)
_MOST_EFFECTS = 3  # of a group; with more, Laplace's method is tried first, as the nodes grow as a power of them
# By effects a group: a change, in the log density and as an error, that is not worth more nodes.
_NEGLIGIBLE = {1: 3e-4, 2: 5e-3, 3: 3e-2}
# By effects a group: the nodes that a search starts with, and those that it turns to if it finds no maximum. With one
# effect, 11 cost about as much again as its mode. Under heavy tails, fewer leave jumps where that mode changes.
_TRIES = {1: (11, 45), 2: (1, 11), 3: (1, 7)}
_TRIES_IF_HEAVY_TAILS = {1: (65, 151), 2: (11, 31), 3: (5, 11)}
_SHARE_OF_THE_MOVE = 0.01  # while the maximum has still to move, a rule need only be this close to the next
# A rule must also hold where intervals end: so many sds out in each log, within a limit, and more loosely.
_PROBE_SDS, _LONGEST_PROBE, _LOOSER_AT_PROBES = 2, 1.0, 30

_FEW_EFFECTS = 30

_LANES, _ACCEPTANCE = 16, 0.85
_SETTLING, _BATCH, _MOST_BATCHES = 4, 4, 30  # transitions
_SURE = 3  # Monte Carlo errors between a measured error and the tolerated one

_NEVER_SETTLES = (
    "Not converged: the maximum keeps moving as quadrature nodes are added. Often a group sd has no finite best value, "
    "as when the groups say too little. Use proper priors, with find_MAP or sample."
)


class Found(NamedTuple):
    """A search under the ``posterior``'s rule, or its failure. With a ``refusal``, it is too rough to report."""

    posterior: Posterior
    search: Search | FitError
    refusal: FitError | None = None


def under_own_rule(posterior: Posterior, start: np.ndarray | None) -> Found:
    try:
        return Found(posterior, find_modes(posterior, start))
    except FitError as failure:
        return Found(posterior, failure)


def structure_of(posterior: Posterior) -> Structure:
    return posterior.likelihood.structure if isinstance(posterior.likelihood, Marginal) else Structure()


def with_nodes(posterior: Posterior, nodes: Any) -> Posterior:
    """As a user asks for them."""
    if isinstance(nodes, bool) or not isinstance(nodes, int | np.integer) or not 1 <= nodes <= _NODES[-1]:
        raise InputError(f"quadrature must be a number of nodes from 1 to {_NODES[-1]}, not {nodes!r}.")
    structure = structure_of(posterior)
    if nodes > 1 and not (structure.grouping or posterior.traits.no_estimate):
        raise InputError("quadrature integrates a regression's group terms out, and this model has none.")
    what = f"nodes ({nodes} along each of a group's {structure.per_group} effects)"
    limits.require(int(nodes) ** structure.per_group, limits.QUADRATURE_NODES, what, "Use fewer.")
    return with_rule(posterior, Rule(int(nodes)))


def _moves(mode: Mode, gradients: np.ndarray) -> np.ndarray:
    """What a change in the gradient does to each coordinate that is not at a limit, in its sds."""
    is_free = ~mode.at_limit & (mode.run.sd > 0)
    root = mode.basis[is_free]
    return gradients[..., is_free] @ root @ root.T / mode.run.sd[is_free]


def _probes(posterior: Posterior, mode: Mode) -> np.ndarray:
    """The mode, and points above it in each log. From a limit, that is where the search started."""
    points = [mode.point]
    for at in np.flatnonzero(posterior.unitless).tolist():
        if mode.at_limit[at]:
            points.append(np.where(np.arange(len(mode.point)) == at, posterior.start, mode.point))
        else:
            points.append(mode.point + following(mode.basis, at) * min(_PROBE_SDS * mode.run.sd[at], _LONGEST_PROBE))
    return np.array(points)


def _change(mode: Mode, one: tuple[float, np.ndarray], other: tuple[float, np.ndarray]) -> tuple[float, float]:
    """Between two rules' values and gradients at the mode: the error that it shows, and that in the log density."""
    changes = np.abs(_moves(mode, other[1] - one[1])).max(initial=0), abs(other[0] - one[0])
    return tuple(np.nan_to_num(changes, nan=np.inf).tolist())


@np.errstate(invalid="ignore")
def _enough_nodes(posterior: Posterior, mode: Mode) -> tuple[Rule, float]:
    """The first rule, from the posterior's own, that the next one hardly changes; and the error that this shows."""
    per_group, own = structure_of(posterior).per_group, rule_of(posterior) or LAPLACE
    rules = [Rule(n) for n in _NODES if n**per_group <= limits.QUADRATURE_NODES]
    negligible, probes, moved = _NEGLIGIBLE[min(per_group, _MOST_EFFECTS)], _probes(posterior, mode), 0.0
    at_mode = cache(lambda rule: with_rule(posterior, rule).gradient(mode.point))
    for rule, finer in pairwise([own, *(rule for rule in rules if rule.nodes > own.nodes)]):
        error, of_value = _change(mode, at_mode(rule), at_mode(finer))
        if moved > 1 and error < _SHARE_OF_THE_MOVE * moved:
            return rule, error
        if max(error, of_value) < negligible:
            ours, theirs = (with_rule(posterior, each).value(probes) for each in (rule, finer))
            if not (np.abs(ours - theirs) > _LOOSER_AT_PROBES * negligible * (1 + theirs[0] - theirs).clip(1)).any():
                return rule, error
        moved += error
    # They converge slowly, so the last step understates the error. And on a ridge, errors in se hide any move.
    return rules[-1], max(_change(mode, at_mode(rules[-3:][0]), at_mode(rules[-1])))


def _by_quadrature(posterior: Posterior, search: Search) -> tuple[Posterior, Search]:
    """Add nodes until the maximum stops moving."""
    while True:
        rule, error = _enough_nodes(posterior, search.best)
        if rule == rule_of(posterior):
            return posterior, replace(search, integration_error=error)
        posterior = with_rule(posterior, rule)
        search = modes_near(posterior, search)


def sampled_error(posterior: Posterior, mode: Mode) -> float:
    """By Fisher's identity: the exact gradient is the mean of the joint's, over draws of the effects at the mode."""
    joint: Any = expand(posterior, mode.point).target
    rng, count, own = np.random.default_rng(0), len(mode.point), posterior.gradient(mode.point)[1]
    walk = Walk.start(joint, mode.point, np.zeros((count, 0)), _LANES, rng).tuned(_SETTLING, _ACCEPTANCE, rng)[0]
    moves = []
    for _ in range(_MOST_BATCHES):
        for found in walk.transitions(_BATCH, rng):
            moves.append(_moves(mode, found.states.gradients[:, :count] - own))
        walk, by_lane = replace(walk, states=found.states), np.mean(moves, axis=0)
        errors, noise = np.abs(by_lane.mean(axis=0)), _SURE * by_lane.std(axis=0, ddof=1) / np.sqrt(len(by_lane))
        if (errors + noise < TOLERATED_ERROR).all() or (errors - noise > TOLERATED_ERROR).any():
            break
    return float(errors.max(initial=0))


def _measured(posterior: Posterior, search: Search) -> tuple[Posterior, Search]:
    """Where Laplace's method is too far off, quadrature over the largest grouping may mend it."""
    error = sampled_error(posterior, search.best)
    if not error < TOLERATED_ERROR and structure_of(posterior).grouping:
        before, (posterior, search) = posterior, _by_quadrature(posterior, search)
        error = error if posterior is before else sampled_error(posterior, search.best)
    return posterior, replace(search, integration_error=error)


def _refusal(error: float) -> FitError:
    return FitError(
        "The group effects cannot be integrated out accurately enough, as each group's rows say too little: the error "
        f"would move an estimate by {error:.2g} of its standard error. Use sample(), which is exact. "
        "find_MLE(quadrature=1) gives Laplace's approximation regardless, as lme4 does."
    )


def _is_approximate(posterior: Posterior) -> bool:
    has_estimates = not (posterior.traits.no_estimate or posterior.traits.no_marginal)
    return has_estimates and rule_of(posterior) not in (None, MAXIMUM) and not structure_of(posterior).is_gaussian


def needs_settling(posterior: Posterior) -> bool:
    """Whether there is a choice of rules that matters."""
    return isinstance(posterior.likelihood, GroupMarginal) and _is_approximate(posterior)


def laplace_is_a_fair_guide(posterior: Posterior) -> bool:
    """In standard errors, its error grows as the root of the number of groups."""
    return needs_settling(posterior) and len(posterior.derived.labels) <= _FEW_EFFECTS


def under_settled_rule(posterior: Posterior, start: np.ndarray | None) -> Found:
    """The posterior's own rule is the least that is tried."""
    if not _is_approximate(posterior):
        return under_own_rule(posterior, start)
    structure, own = structure_of(posterior), (rule_of(posterior) or LAPLACE).nodes
    is_complete = 0 < structure.per_group <= _MOST_EFFECTS and not structure.has_other_groupings
    tries = (
        (_TRIES_IF_HEAVY_TAILS if structure.has_heavy_tails else _TRIES)[structure.per_group] if is_complete else [own]
    )
    for nodes in sorted({max(nodes, own) for nodes in tries}):  # a rough rule can lack the likelihood's maximum
        found = under_own_rule(with_rule(posterior, Rule(nodes)), start)
        if not isinstance(found.search, NoMaximum):
            break
    if isinstance(found.search, FitError):
        return found
    try:
        with serial_blas():
            posterior, search = (_by_quadrature if is_complete else _measured)(found.posterior, found.search)
    except FitError as failure:
        return found._replace(search=failure) if is_complete else found._replace(refusal=failure)
    error = search.integration_error
    assert error is not None
    if is_complete and not error < TOLERATED_ERROR:
        return Found(posterior, FitError(_NEVER_SETTLES))
    return Found(posterior, search, None if error < TOLERATED_ERROR else _refusal(error))


def describe_rule(posterior: Posterior, error: float | None) -> str | None:
    """The sentence that names the rule."""
    rule, structure = rule_of(posterior), structure_of(posterior)
    if rule is None or rule == MAXIMUM:
        return None
    effects = f"The {'group' if structure.per_group else 'latent'} effects are integrated out"
    if structure.is_gaussian:
        return f"{effects} exactly."
    how = "Laplace's method"
    if rule.is_quadrature:
        each = " for each effect" * (structure.per_group > 1)
        rest = f" over {structure.grouping}, and Laplace's method over the rest" * structure.has_other_groupings
        how = f"adaptive Gauss-Hermite quadrature with {rule.nodes} nodes{each}{rest}"
    measured = (
        "Its error was not measured."
        if error is None
        else f"Its error moves the estimates by about {error:.1g} se at most."
    )
    return f"{effects} by {how}. {measured}"
