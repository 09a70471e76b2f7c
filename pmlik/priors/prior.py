"""A prior, held as the name of a PyMC distribution and its numerical arguments."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.domains import REAL, Domain
from pmlik.internals import rvs_in_graph, support_point
from pmlik.pickling import ByValue
from pmlik.priors import form as forms
from pmlik.priors.form import WHOLE_LINE, Form, overlap, resized, support_of

# The priors of a whole vector, each with the arguments under which it is log-concave.
_JOINT: dict[str, Callable[..., bool]] = {
    "Dirichlet": lambda a: bool(np.all(a >= 1)),
    "LKJCorr": lambda eta: bool(eta >= 1),
    "MvNormal": lambda **_: True,
    "MvStudentT": lambda **_: False,
}
# From a prior's centre and the ends of its support, so as to meet its shape at any scale.
_OFFSETS = np.outer([-1, 1], np.geomspace(1e-15, 1e15, 91)).ravel()
_BESIDE_AN_END = (1e-5, 1e-15)  # shares of the way from it to the centre
# The priors that are constant when these arguments are 1.
_CONSTANT_WHEN = {"Uniform": (), "Beta": ("alpha", "beta"), "Dirichlet": ("a",), "LKJCorr": ("eta",)}
ENDS = ("lower", "upper")
SPREADS = {"sigma": 1.0, "b": 1.0, "beta": 1.0, "s": 1.0, "tau": -0.5, "lam": -0.5}  # each with its power in an sd


def _centres_of_parts(dist: Any) -> Iterator[float]:
    """A mixture holds its components as inputs."""
    for part in rvs_in_graph(dist.owner.inputs):
        yield from np.ravel(support_point(part).eval(mode="FAST_COMPILE")).tolist()
        yield from _centres_of_parts(part)


@dataclass(frozen=True, eq=False)
class Prior:
    """One parameter's prior.

    ``opaque`` holds a PyMC distribution that has no description by name and numbers. A ``centred``
    prior is on the linear predictor at the covariate means, rather than on the intercept itself.
    A default's ``scaled_from`` stands for the rows that set its numbers. ``limits`` names the ends of the
    ``truncation`` that were stated; any other is the domain's. ``parents`` maps an argument to the parameter
    that supplies it, and its number here only stands in for that.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    default: bool = False
    centred: bool = False
    truncation: tuple[float, float] = WHOLE_LINE
    opaque: Any = None
    scaled_from: object = None
    limits: tuple[str, ...] = ()
    parents: Mapping[str, str] = field(default_factory=dict)
    part_forms: tuple[Form, ...] = ()

    @classmethod
    def mixture(cls, weights: Sequence[float], parts: Sequence[Prior]) -> Prior:
        """Its arguments are named for their parts, as ``w[0]`` and ``sigma[1]``."""
        arguments = {f"w[{at}]": np.float64(weight) for at, weight in enumerate(weights)}
        arguments |= {f"{key}[{at}]": value for at, part in enumerate(parts) for key, value in part.arguments.items()}
        parents = {f"{key}[{at}]": name for at, part in enumerate(parts) for key, name in part.parents.items()}
        return cls("Mixture", arguments, parents=parents, part_forms=tuple(part.form for part in parts))

    @cached_property
    def parts(self) -> list[Prior]:
        def part(at: int, form: Form) -> Prior:
            parents = {key: name for key in form.keywords if (name := self.parents.get(f"{key}[{at}]"))}
            return Prior(form.name, form.own(self.arguments, at), parents=parents).truncated(*form.truncation)

        return [part(at, form) for at, form in enumerate(self.part_forms)]

    def truncated(self, low: float, high: float) -> Prior:
        """As a user states it."""
        limits = tuple(
            name for name, end in zip(ENDS, (low, high), strict=True) if math.isfinite(end) or name in self.limits
        )
        return replace(self, truncation=overlap(self.truncation, (low, high)), limits=limits)

    @property
    def numbers(self) -> dict[str, Any]:
        """All that were stated: the arguments that have no parent, and the limits."""
        limits = {name: np.float64(self.truncation[ENDS.index(name)]) for name in self.limits}
        return {key: value for key, value in self.arguments.items() if key not in self.parents} | limits

    def with_number(self, key: str, value: Any) -> Prior:
        if key not in self.limits:
            return replace(self, arguments={**self.arguments, key: value})
        low, high = (float(value) if name == key else end for name, end in zip(ENDS, self.truncation, strict=True))
        return replace(self, truncation=(low, high))

    def given(self, values: Mapping[str, Any]) -> Prior:
        """With these values for its parents."""
        own = {key: values[name] for key, name in self.parents.items()}
        return replace(self, arguments={**self.arguments, **own}, parents={}) if own else self

    def entry(self, shape: tuple[int, ...], at: int) -> Prior:
        """The prior of one label, where the entries are independent."""
        if not shape:
            return self
        return replace(self, arguments={k: np.broadcast_to(v, shape).flat[at] for k, v in self.arguments.items()})

    @property
    def pieces(self) -> list[Prior]:
        """Itself, or the priors of its labels if those differ in more than their numbers."""
        return [self]

    @property
    def has_text(self) -> bool:
        return self.opaque is None

    @property
    def is_jeffreys(self) -> bool:
        return self.name == JEFFREYS.name

    @property
    def weights(self) -> list[Any]:
        return [self.arguments[f"w[{at}]"] for at in range(len(self.part_forms))]

    def __getstate__(self) -> dict[str, Any]:
        stated = {each.name: getattr(self, each.name) for each in fields(self)}
        return stated if self.opaque is None else stated | {"opaque": ByValue(self.opaque)}

    @cached_property
    def form(self) -> Form:
        return Form(self.name, tuple(self.arguments), self.truncation, self.opaque, self.part_forms)

    @property
    def flat(self) -> bool:
        return self.form.flat

    @property
    def may_narrow(self) -> bool:
        """Whether its support may be less than its parameter's domain. A default's is, only if it is cut."""
        return self.name != "Flat" and not self.is_jeffreys and (not self.default or self.truncation != WHOLE_LINE)

    def is_log_concave(self, domain: Domain) -> bool:
        """Whether it is so in the value, or in the value's coordinate in its domain."""
        if self.flat:
            return True
        may_have_narrow_parts = self.opaque is not None or self.parts  # narrower than any grid
        if may_have_narrow_parts or self.parents or self.is_jeffreys:
            return False
        if self.joint:
            return _JOINT[self.name](**self.arguments)
        scales = [REAL] if domain.joint or domain == REAL else [domain, REAL]
        return any(map(self._is_concave_in, scales))

    def _is_concave_in(self, domain: Domain) -> bool:
        second_derivative, varies = forms.second_derivative(self.form, domain)
        grid: Any = 0.0
        with np.errstate(all="ignore"):
            if varies:
                centre, (low, high) = self.centre, self.support
                grid = np.concatenate([np.add.outer(_OFFSETS, end + 0 * centre) for end in (low, centre, high)])
                grid = domain.unconstrain(np.where((low < grid) & (grid < high), grid, np.nan))
            return not np.any(second_derivative({**self.arguments, "coordinate": grid})[0] > 0)

    @property
    def joint(self) -> bool:
        """Whether it is a density of a whole vector, rather than of each entry."""
        if self.opaque is not None:
            return self.opaque.ndim > 0
        return self.name in _JOINT or self.is_jeffreys

    @cached_property
    def _landmarks(self) -> list[Any]:
        """The two ends of its support and a typical value, before its own truncation."""
        if self.flat or self.joint:
            return [0.0 if self.name == "HalfFlat" else -math.inf, math.inf, math.nan]
        if self.parts:
            lows, highs = zip(*(part.support for part in self.parts), strict=True)
            return [min(lows), max(highs), self.parts[int(np.argmax(self.weights))].centre]
        if self.opaque is not None:  # it may hold random variables, which only PyTensor can see past
            marks = [*support_of(self.opaque), support_point(self.opaque)]
            return [np.float64(pt.as_tensor(mark).eval(mode="FAST_COMPILE")) for mark in marks]
        with np.errstate(all="ignore"):
            return forms.landmarks(replace(self.form, truncation=WHOLE_LINE))(self.arguments)

    @cached_property
    def support(self) -> tuple[Any, Any]:
        return np.maximum(self._landmarks[0], self.truncation[0]), np.minimum(self._landmarks[1], self.truncation[1])

    @cached_property
    def centre(self) -> Any:
        """A typical value, or NaN where there is none."""
        centre, (low, high) = self._landmarks[2], self.support
        with np.errstate(invalid="ignore"):
            inside = np.where(np.isfinite(high - low), (low + high) / 2, np.where(np.isfinite(low), low + 1, high - 1))
        return np.where(((centre <= low) | (centre >= high)) & np.isfinite(inside), inside, centre)[()]

    @cached_property
    def peaks(self) -> list[Any]:
        """Its centre and those of its parts, and a place beside each end at which its density rises."""
        found = [self.centre, *(_centres_of_parts(self.opaque) if self.opaque is not None else ())]
        found += [peak for part in self.parts for peak in part.peaks]
        for end in self.support:
            with np.errstate(invalid="ignore"):
                near, nearer = (end + share * (self.centre - end) for share in _BESIDE_AN_END)
            if np.isfinite(near).all() and np.any(self.log_density(nearer) > self.log_density(near) + 1):
                found.append(near)
        return found

    def is_constant_on(self, domain: Domain) -> bool:
        """Whether it is a flat prior by another name."""
        if self.flat or self.name not in _CONSTANT_WHEN or self.parents:
            return self.flat
        spans = self.joint or (np.all(self.support[0] <= domain.low) and np.all(self.support[1] >= domain.high))
        return bool(spans and all(np.all(self.arguments.get(name) == 1) for name in _CONSTANT_WHEN[self.name]))

    @cached_property
    def is_valid(self) -> bool:
        """Whether its arguments are in range, for a prior of each entry."""
        is_possible = np.isfinite(self.log_density(self.centre)).all() and np.all(np.less(*self.support))
        return bool(is_possible) and all(part.is_valid for part in self.parts)

    def log_density(self, value: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return forms.log_density(self.form)({**self.arguments, "value": value})[0]

    def distribution(self) -> Any:
        return self.form.distribution(**self.arguments)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if self.name == "Normal" and self.truncation == WHOLE_LINE and self.arguments.keys() == {"mu", "sigma"}:
            return rng.normal(self.arguments["mu"], self.arguments["sigma"], shape)  # saves a compilation
        return pm.draw(resized(self.distribution(), shape), random_seed=rng, mode="FAST_COMPILE")

    def within(self, domain: Domain) -> Prior:
        """This prior, cut to the parameter's domain where it reaches outside."""
        low, high = self.support
        cut = (
            domain.low if np.any(low < domain.low) else -math.inf,
            domain.high if np.any(high > domain.high) else math.inf,
        )
        if self.flat or self.joint or cut == WHOLE_LINE:
            return self
        limits = tuple(name for name, end in zip(ENDS, cut, strict=True) if name in self.limits and math.isinf(end))
        return replace(self, truncation=overlap(self.truncation, cut), limits=limits)

    def text(self, number: Callable[[float], str] = repr) -> str:
        """The text that states this prior; exact by default."""

        def show(value: Any) -> str:
            return f"[{', '.join(map(show, value))}]" if np.ndim(value) else number(float(value))

        if self.parts:
            plain = f"Mixture({show(self.weights)}, [{', '.join(part.text(number) for part in self.parts)}])"
        else:
            shown = (f"{key}={self.parents.get(key) or show(value)}" for key, value in self.arguments.items())
            plain = f"{self.name}({', '.join(shown)})"
        limits = (f"{name}={show(self.numbers[name])}" for name in self.limits)
        return f"Truncated({plain}, {', '.join(limits)})" if self.limits else plain

    def __repr__(self) -> str:
        is_cut_to_domain = np.isfinite(self.truncation).sum() > len(self.limits)
        notes = [
            *([f"truncated to {Domain(*self.truncation)}"] if is_cut_to_domain else []),
            *(["at the covariate means"] if self.centred else []),
            *(["[default]"] if self.default else []),
        ]
        shown = self.text(_short) if self.opaque is None and not self.is_jeffreys else self.name
        return " ".join([shown, *notes])


def _short(value: float) -> str:
    return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.12g}"


FLAT = Prior("Flat")
JEFFREYS = Prior("Jeffreys")  # each parameter's share of a prior that only the likelihood can work out
