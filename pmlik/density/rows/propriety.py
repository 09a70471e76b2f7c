"""What a family, its data and its priors' arguments say about whether the posterior is proper."""

import math
from functools import partial

import numpy as np

from pmlik.density.rows.guess import Guess
from pmlik.density.rows.priors import RowPriors
from pmlik.density.rows.ties import Ties
from pmlik.density.traits import Flaw, Propriety, Spike
from pmlik.design.matrices.moments import Moments
from pmlik.errors import listing
from pmlik.parameters import labels_of
from pmlik.priors.prior import Prior

_SPIKE_SCALE = 1e-10  # of the response's spread: as narrow as rounding leaves the tied rows' residuals at 0
_SPIKE_INDICES = np.geomspace(1e-3, 1, 13)  # tail indices to try, as shares of the way through the improper range
_MOST_HELD = 20  # labels that a message offers to fix


def propriety_of(guess: Guess, priors: RowPriors, has_one_peak: bool) -> Propriety:
    safe, spike = _safe_when_flat(guess, has_one_peak), partial(_spike, guess, priors)
    return Propriety(_levelling(guess), safe, spike, partial(_may_lack_mode, guess))


def _has_no_spread(guess: Guess) -> bool:
    data = guess.data
    is_measured = not guess.family.values.discrete and not data.has_limits and data.rows.n > 1
    is_an_atom = np.isin(data.sample.y.flat[0], guess.family.values.atoms)
    return (
        is_measured
        and not is_an_atom
        and not (np.ptp(guess.table["y"], axis=-1).any() or np.ptp(data.sample.y, axis=-1).any())
    )


def _may_lack_mode(guess: Guess) -> bool:
    """Rows that as many coefficients fit exactly make a spike of finite mass, as a heavy tail's few always do."""
    design, family = guess.data.design, guess.family
    coefficients = sum(len(slot.index) for slot in guess.data.slots.linear) or max(len(design.levels), 1)
    has_own_spikes = family.shape == "unbounded" and family.location is not None and not _has_no_spread(guess)
    return has_own_spikes or guess.data.rows.n <= coefficients


def _levelling(guess: Guess) -> list[str]:
    design, family = guess.data.design, guess.family
    # Under truncation, location and scale can run off together towards an exponential tail.
    parameters = [*family.levels_off, *(family.scales if guess.data.is_truncated else [])]
    unbounded = [v.name for v in design.family_variables if np.isinf(v.domain.high - v.domain.low)]
    names = [name for name in unbounded if name in parameters]
    for predictor in design.predictors:
        if predictor.parameter in family.levels_off:
            # A location's slopes push some rows each way, so only its intercept escapes.
            is_location = predictor.parameter == family.location
            names += [v.name for v in predictor.coefficients if not is_location or v.name == predictor.intercept]
    return names


def _safe_when_flat(guess: Guess, has_one_peak: bool) -> list[str]:
    """A likelihood with one peak falls away in every direction, unless its family says how slowly it may."""
    design, family = guess.data.design, guess.family
    if has_one_peak:
        is_shape_fixed = len(design.layout.index) == 1
        return [name for name in design.layout.index if is_shape_fixed or name not in family.falls_slowly]
    is_location_scale = family.location and family.scales and all(map(guess.is_additive, design.predictors))
    if not is_location_scale or guess.data.is_truncated:
        return []
    shapes = family.parameters.keys() - {family.location, *family.scales}
    return [name for name in design.layout.index if name not in shapes]


def _least_tail_index(guess: Guess, priors: RowPriors) -> float:
    index = guess.family.tail_index
    if not isinstance(index, str):
        return index or math.inf
    if index in priors.stated:
        return max(float(priors.stated[index].support[0]), 0)
    return float(guess.data.design.fixed.get(index, 0))  # with a formula, it may be anything


def _remedy(guess: Guess, priors: RowPriors, ties: Ties) -> str:
    index, [scale] = guess.family.tail_index, guess.family.scales
    for_rounding = f"If the values were rounded, say so with interval=; or keep the prior for {scale} away from 0."
    if index not in priors.stated or ties.tied == ties.n:
        return for_rounding
    least = math.ceil(100 * ties.safe_index) / 100
    truncated = f"pm.Truncated.dist(pm.Gamma.dist(2, 0.1), lower={least:g})"
    return f"Truncate the prior for {index} above {least:g}, as its default is: {truncated}. {for_rounding}"


def _on_the_ties(guess: Guess, ties: Ties, least_index: float) -> np.ndarray:
    """Points at the ties' coefficients and a tiny scale, across the improper range of any free tail index."""
    family, design = guess.family, guess.data.design
    values = {family.scales[0]: _SPIKE_SCALE * guess.spread, str(family.location): ties.coefficients[0]}
    indices = least_index + _SPIKE_INDICES * (min(ties.improper_below, ties.n) - least_index)
    points = np.array(
        [guess.placed(guess.start, guess.marginal | values | {str(family.tail_index): each}) for each in indices]
    )
    if design.predictors:
        points[:, guess.data.slots.linear[0].index] = ties.coefficients
    return points


def _spike(guess: Guess, priors: RowPriors) -> Spike | None:
    data, family = guess.data, guess.family
    spreads = [v.name for v in data.design.family_variables if v.name != family.location]
    if (unset := [name for name in spreads if priors.stated[name].scaled_from is data.token]) and _has_no_spread(guess):
        remedy = f"Fix {listing(unset)}, or state a prior."
        why = f"All {data.rows.n:,} values tie, so there is no spread to estimate. {remedy}"
        return Spike(None, 0.0, Flaw(why, tuple(unset)))
    ties, least = guess.ties, _least_tail_index(guess, priors)
    if ties is None or least > ties.improper_below or priors.stated[family.scales[0]].support[0] > 0:
        return None
    why = (
        f"{ties.tied:,.0f} of {ties.n:,} values tie, or lie exactly on one fit, so the posterior piles up "
        f"in a spike as {family.scales[0]} falls to 0. {_remedy(guess, priors, ties)}"
    )
    return Spike(_on_the_ties(guess, ties, least), ties.rank * math.log(_SPIKE_SCALE), Flaw(why, tuple(family.scales)))


def _to_hold(moments: Moments, columns: np.ndarray, labels: np.ndarray) -> str:
    """The option that would leave the rest independent. As in R, the last of each dependent set gives way."""
    held: list[str] = []
    while len(held) <= _MOST_HELD and (tied := moments.collinear(columns)).any():
        last = np.flatnonzero(tied)[-1]
        held, columns, labels = [str(labels[last]), *held], np.delete(columns, last), np.delete(labels, last)
    return f"give fixed={dict.fromkeys(held, 0)}, " if len(held) <= _MOST_HELD else ""


def collinearity(guess: Guess, priors: RowPriors) -> Flaw | None:
    """The coefficients that have flat priors and exactly dependent columns."""
    for predictor in guess.data.design.predictors:
        moments, variables = guess.data.moments.get(f"X:{predictor.parameter}"), predictor.coefficients
        if not moments or not any(_holds_nothing(piece) for v in variables for piece in priors.stated[v.name].pieces):
            continue
        entries = (
            priors.stated[v.name].pieces * (len(v.labels) // len(priors.stated[v.name].pieces)) for v in variables
        )
        is_flat = np.array([_holds_nothing(piece) for own in entries for piece in own])[:: predictor.width]
        columns, labels = np.flatnonzero(is_flat), np.array(labels_of(variables)[:: predictor.width])[is_flat]
        if len(columns) and (tied := moments.collinear(columns)).any():
            cause = "is zero on every row" if tied.sum() == 1 else "are collinear"
            hold = "" if predictor.outcomes else _to_hold(moments, columns[tied], labels[tied])
            why = (
                f"Not identified: {listing(labels[tied])} {cause}, so no value fits better than another. "
                f"Drop a term, {hold}or give proper priors and use find_MAP or sample."
            )
            return Flaw(why, tuple(v.name for v in variables if np.isin(v.labels, labels[tied]).any()))
    return None


def _holds_nothing(prior: Prior) -> bool:
    return prior.flat or prior.is_jeffreys


def unanimity(guess: Guess, priors: RowPriors) -> Flaw | None:
    """A group sd with a flat prior, where some groups always succeed and all of the others always fail."""
    data, family = guess.data, guess.family
    if not (data.design.groups and (family.support == "binary" or family.trials)) or data.has_limits:
        return None
    table = data.reduced.table
    for group in data.design.predictors[0].groups:
        is_open = "Intercept" in group.effects and group.sd.name in priors.stated and priors.stated[group.sd.name].flat
        outcomes = (table["y"], table.get("trials", 1) - table["y"])
        succeeds, fails = (np.bincount(table[f"group:{group.key}"], each) > 0 for each in outcomes)
        if is_open and succeeds.any() and fails.any() and not (succeeds & fails).any():
            why = (
                f"Not identified: no group of {':'.join(group.by)} has both a success and a failure, so nothing limits "
                f"{group.sd.name}. Drop the term, or give proper priors and use find_MAP or sample."
            )
            return Flaw(why, (group.sd.name,))
    return None
