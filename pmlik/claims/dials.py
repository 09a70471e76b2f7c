"""The arguments of priors that a search for tipping points turns, one at a time."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy import special

from pmlik.density.posterior import Posterior
from pmlik.language import Claim
from pmlik.priors.prior import SPREADS, Prior

_FIRST_MOVE = 0.3  # of a prior's sd, for a location's unit of position
_FURTHEST_LOGIT = 12  # stands for a weight of 0 or 1
_RELATIVE, _OF_THE_SPREAD, _OF_THE_WAY = 0.02, 0.03, 0.02  # the errors allowed in a tipping point
_OF_A_PART = re.compile(r"(\w+)\[(\d+)\]")


class Scale(Enum):
    LOCATION = auto()
    LOG = auto()
    WEIGHT = auto()


@dataclass(frozen=True)
class Dial:
    """Entry ``at`` of the argument ``key`` of the prior on ``variable``.

    A *position* is 0 at the stated value. A unit of it is a moderate change near there, and a large one far off.
    """

    variable: str
    prior: Prior
    key: str
    at: tuple[int, ...] = ()

    @property
    def argument(self) -> str:
        return f"{self.key}[{', '.join(map(str, self.at))}]" if np.size(self.prior.numbers[self.key]) > 1 else self.key

    @property
    def name(self) -> str:
        return f"{self.variable}.{self.argument}"

    @property
    def stated(self) -> float:
        return float(np.asarray(self.prior.numbers[self.key])[self.at])

    @cached_property
    def _own(self) -> tuple[Prior, str]:
        """The prior, or the part of a mixture, that has the argument; and its name there."""
        found = _OF_A_PART.fullmatch(self.key)
        return (self.prior.parts[int(found[2])], found[1]) if found else (self.prior, self.key)

    @cached_property
    def scale(self) -> Scale:
        prior, key = self._own
        if key == "w":
            return Scale.WEIGHT
        if key in ("lower", "upper") or self.stated <= 0:
            return Scale.LOCATION
        if prior.joint:
            return Scale.LOCATION if key == "mu" else Scale.LOG
        may_be_negative = prior.with_number(key, -prior.numbers[key]).is_valid
        is_a_spread = key in SPREADS or key in ("nu", "kappa")
        return Scale.LOCATION if may_be_negative and not is_a_spread else Scale.LOG

    @cached_property
    def spread(self) -> float:
        """About the prior's sd, on the scale of a location."""
        arguments = self._own[0].numbers
        spreads = [np.asarray(arguments[key]) ** power for key, power in SPREADS.items() if key in arguments]
        if "lower" in arguments and "upper" in arguments:
            spreads.append(np.subtract(arguments["upper"], arguments["lower"]) / np.sqrt(12))
        own = [
            each[self.at] if each.shape == np.shape(self.prior.numbers[self.key]) else each.mean() for each in spreads
        ]
        return float(min(own, default=max(abs(self.stated), 1)))

    def value(self, position: float) -> float:
        match self.scale:
            case Scale.LOCATION:
                return self.stated + _FIRST_MOVE * self.spread * np.sinh(position)
            case Scale.LOG:
                return self.stated * np.exp(position)
        return special.expit(np.clip(special.logit(self.stated), -_FURTHEST_LOGIT, _FURTHEST_LOGIT) + position)

    def prior_at(self, position: float) -> Prior | None:
        """None where the argument is out of its range. A mixture's other weights keep their proportions."""
        prior, value = self.prior, self.value(position)
        if self.scale is Scale.WEIGHT:
            is_own = np.array([f"w[{at}]" == self.key for at in range(len(prior.parts))])
            others = np.where(is_own, 0, prior.weights if self.stated < 1 else 1)
            weights = np.where(is_own, value, (1 - value) * others / others.sum())
            return replace(prior, arguments={**prior.arguments, **{f"w[{at}]": w for at, w in enumerate(weights)}})
        changed = np.array(prior.numbers[self.key], dtype=float)
        changed[self.at] = value
        moved = prior.with_number(self.key, changed[()])
        return moved if moved.joint or moved.is_valid else None

    def tolerance(self, value: float) -> float:
        """The Monte Carlo error that a tipping point may have. Far off, that of a location is relative too."""
        other_end = self._own[0].numbers.get({"lower": "upper", "upper": "lower"}.get(self._own[1], ""))
        if other_end is not None:  # the spread moves with a bound
            return _OF_THE_SPREAD * min(np.abs(other_end - value).min() / np.sqrt(12), self.spread)
        if self.scale is Scale.LOCATION:
            return max(_OF_THE_SPREAD * self.spread, _OF_THE_WAY * abs(value - self.stated))
        return _RELATIVE * value


def _dials(variable: str, prior: Prior) -> Iterator[Dial]:
    for key, value in prior.numbers.items():
        is_matrix = prior.joint and np.ndim(value) > 1  # its entries cannot move one by one
        places = () if is_matrix else np.ndindex(np.shape(value))
        yield from (Dial(variable, prior, key, at) for at in places if np.isfinite(np.asarray(value)[at]))


def chosen_priors(posterior: Posterior, claim: Claim) -> Mapping[str, Prior | None]:
    """The top-level priors that the user stated, or if there are none, those of the claim's own parameters."""
    priors = {key: (name, prior) for key, (name, prior) in posterior.stated.items() if not (prior and prior.flat)}
    stated = {key: prior for key, (_, prior) in priors.items() if key not in posterior.default_keys}
    has_own = not claim.uses_statistics and claim.names <= posterior.top_level.keys()
    return stated or {key: prior for key, (name, prior) in priors.items() if name in claim.names or not has_own}


def dials_of(priors: Mapping[str, Prior | None]) -> list[Dial]:
    return [dial for name, prior in priors.items() if prior for dial in _dials(name, prior)]
