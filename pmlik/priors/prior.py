"""A prior, held as the name of a PyMC distribution and its numerical arguments."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from pmlik.algebra.calculus import gradient, split_support
from pmlik.algebra.expression import symbol
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import translate
from pmlik.domains import REAL, Domain
from pmlik.internals import default_transform, rvs_in_graph, support_point
from pmlik.pickling import ByValue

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
_WHOLE_LINE = (-math.inf, math.inf)


def support_of(dist: Any) -> tuple[Any, Any]:
    """The ends of a PyMC distribution's support, which its default transform knows."""
    transform = default_transform(dist)
    if hasattr(transform, "args_fn"):
        low, high = transform.args_fn(*dist.owner.inputs)
        return -math.inf if low is None else low, math.inf if high is None else high
    known = {"log": (0, math.inf), "logodds": (0, 1), "simplex": (0, 1), "circular": (-math.pi, math.pi)}
    return known.get(getattr(transform, "name", ""), _WHOLE_LINE)


def _centres_of_parts(dist: Any) -> Iterator[float]:
    """A mixture holds its components as inputs."""
    for part in rvs_in_graph(dist.owner.inputs):
        yield from np.ravel(support_point(part).eval(mode="FAST_COMPILE")).tolist()
        yield from _centres_of_parts(part)


def resized(dist: Any, shape: tuple[int, ...]) -> Any:
    return change_dist_size(dist, shape[: len(shape) - dist.owner.op.ndim_supp])


@dataclass(frozen=True)
class Form:
    """A prior without its numbers. Priors of one form share their compiled code."""

    name: str
    keywords: tuple[str, ...]
    truncation: tuple[float, float] = _WHOLE_LINE
    opaque: Any = None
    parts: tuple["Form", ...] = ()

    @property
    def flat(self) -> bool:
        return self.name in ("Flat", "HalfFlat")

    def own(self, arguments: Mapping[str, Any], at: int) -> dict[str, Any]:
        """Its arguments, from those of the mixture that has it as part ``at``."""
        return {key: arguments[f"{key}[{at}]"] for key in self.keywords}

    def distribution(self, **arguments: Any) -> Any:
        if self.parts:
            weights = pt.stack([arguments[f"w[{at}]"] for at in range(len(self.parts))])
            dists = [part.distribution(**part.own(arguments, at)) for at, part in enumerate(self.parts)]
            dist = pm.Mixture.dist(weights / weights.sum(), dists)
        else:
            dist = getattr(pm, self.name).dist(**arguments) if self.opaque is None else self.opaque.owner.clone().out
        if self.truncation == _WHOLE_LINE:
            return dist
        return pm.Truncated.dist(dist, *(end if math.isfinite(end) else None for end in self.truncation))

    def express(self, build: Callable[..., Any], given: Mapping[str, Any], interior: bool = True) -> np.ndarray:
        """Translate ``build(dist, **rest)``. Arguments that are not given become symbols."""

        def graph(**variables: Any) -> Any:
            return build(self.distribution(**{key: variables.pop(key) for key in self.keywords}), **variables)

        return translate(graph, {key: symbol(key) for key in self.keywords} | dict(given), interior)


@cache
def _landmarks(form: Form) -> Program:
    builds = [lambda dist: support_of(dist)[0], lambda dist: support_of(dist)[1], support_point]
    return compile_program([form.express(build, {}, interior=False).flat[0] for build in builds])


@cache
def _log_density(form: Form) -> Program:
    return compile_program([form.express(pm.logp, {"value": symbol("value")}, interior=False).item()])


@cache
def _second_derivative(form: Form, domain: Domain) -> tuple[Program, bool]:
    """Of the log density in the domain's coordinate, and whether it changes with that."""
    coordinate = symbol("coordinate", varies=True)
    logp = split_support(form.express(pm.logp, {"value": domain.constrain(coordinate)}).item())[0]
    [second] = gradient(gradient(logp, [coordinate])[0], [coordinate])
    return compile_program([second]), second.varies


@dataclass(frozen=True, eq=False)
class Prior:
    """One parameter's prior.

    ``opaque`` holds a PyMC distribution that has no description by name and numbers. A ``centred``
    prior is on the linear predictor at the covariate means, rather than on the intercept itself.
    A default's ``scaled_from`` stands for the rows that set its numbers.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    default: bool = False
    centred: bool = False
    truncation: tuple[float, float] = _WHOLE_LINE
    opaque: Any = None
    scaled_from: object = None
    part_forms: tuple[Form, ...] = ()

    @classmethod
    def mixture(cls, weights: Sequence[float], parts: Sequence["Prior"]) -> "Prior":
        """Its arguments are named for their parts, as ``w[0]`` and ``sigma[1]``."""
        arguments = {f"w[{at}]": np.float64(weight) for at, weight in enumerate(weights)}
        arguments |= {f"{key}[{at}]": value for at, part in enumerate(parts) for key, value in part.arguments.items()}
        return cls("Mixture", arguments, part_forms=tuple(part.form for part in parts))

    @cached_property
    def parts(self) -> list["Prior"]:
        return [Prior(form.name, form.own(self.arguments, at)) for at, form in enumerate(self.part_forms)]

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
        return self.name != "Flat" and (not self.default or self.truncation != _WHOLE_LINE)

    def is_log_concave(self, domain: Domain) -> bool:
        """Whether it is so in the value, or in the value's coordinate in its domain."""
        if self.flat:
            return True
        if self.opaque is not None or self.parts:  # it may have parts narrower than any grid
            return False
        if self.joint:
            return _JOINT[self.name](**self.arguments)
        scales = [REAL] if domain.joint or domain == REAL else [domain, REAL]
        return any(map(self._is_concave_in, scales))

    def _is_concave_in(self, domain: Domain) -> bool:
        second_derivative, varies = _second_derivative(self.form, domain)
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
        return self.name in _JOINT

    @cached_property
    def _marks(self) -> list[Any]:
        if self.flat or self.joint:
            return [0.0 if self.name == "HalfFlat" else -math.inf, math.inf, math.nan]
        if self.parts:
            lows, highs = zip(*(part.support for part in self.parts), strict=True)
            return [min(lows), max(highs), self.parts[int(np.argmax(self.weights))].centre]
        if self.opaque is not None:  # it may hold random variables, which only PyTensor can see past
            marks = [*support_of(self.opaque), support_point(self.opaque)]
            return [np.float64(pt.as_tensor(mark).eval(mode="FAST_COMPILE")) for mark in marks]
        with np.errstate(all="ignore"):
            return _landmarks(replace(self.form, truncation=_WHOLE_LINE))(self.arguments)

    @property
    def support(self) -> tuple[Any, Any]:
        return np.maximum(self._marks[0], self.truncation[0]), np.minimum(self._marks[1], self.truncation[1])

    @property
    def centre(self) -> Any:
        """A typical value, or NaN where there is none."""
        centre, (low, high) = self._marks[2], self.support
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
        if self.flat or self.name not in _CONSTANT_WHEN:
            return self.flat
        spans = self.joint or (np.all(self.support[0] <= domain.low) and np.all(self.support[1] >= domain.high))
        return bool(spans and all(np.all(self.arguments.get(name) == 1) for name in _CONSTANT_WHEN[self.name]))

    @property
    def is_valid(self) -> bool:
        """Whether its arguments are in range, for a prior of each entry."""
        is_possible = np.isfinite(self.log_density(self.centre)).all() and np.all(np.less(*self.support))
        return bool(is_possible) and all(part.is_valid for part in self.parts)

    def log_density(self, value: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _log_density(self.form)({**self.arguments, "value": value})[0]

    def distribution(self) -> Any:
        return self.form.distribution(**self.arguments)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if self.name == "Normal" and self.truncation == _WHOLE_LINE and self.arguments.keys() == {"mu", "sigma"}:
            return rng.normal(self.arguments["mu"], self.arguments["sigma"], shape)  # saves a compilation
        return pm.draw(resized(self.distribution(), shape), random_seed=rng, mode="FAST_COMPILE")

    def within(self, domain: Domain) -> "Prior":
        """This prior, cut to the parameter's domain where it reaches outside."""
        low, high = self.support
        cut = (
            domain.low if np.any(low < domain.low) else -math.inf,
            domain.high if np.any(high > domain.high) else math.inf,
        )
        return self if self.flat or self.joint or cut == _WHOLE_LINE else replace(self, truncation=cut)

    def text(self, number: Callable[[float], str] = repr) -> str:
        """The text that states this prior; exact by default."""

        def show(value: Any) -> str:
            return f"[{', '.join(map(show, value))}]" if np.ndim(value) else number(float(value))

        if self.parts:
            return f"Mixture({show(self.weights)}, [{', '.join(part.text(number) for part in self.parts)}])"
        return f"{self.name}({', '.join(f'{key}={show(value)}' for key, value in self.arguments.items())})"

    def __repr__(self) -> str:
        notes = [
            *([f"truncated to {Domain(*self.truncation)}"] if self.truncation != _WHOLE_LINE else []),
            *(["at the covariate means"] if self.centred else []),
            *(["[default]"] if self.default else []),
        ]
        shown = self.text(_short) if self.opaque is None else self.name
        return " ".join([shown, *notes])


def _short(value: float) -> str:
    return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.12g}"


FLAT = Prior("Flat")
