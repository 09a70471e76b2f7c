"""The description of a likelihood family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from pmlik.domains import POSITIVE, REAL, UNIT, Domain, Ordered
from pmlik.errors import InputError, unknown
from pmlik.families.links import LINKS, Link
from pmlik.families.sample import Sample
from pmlik.families.support import SUPPORTS, Support
from pmlik.parameters import Values, Variable
from pmlik.pickling import ByValue

# The cause and a remedy; and if it is ties in the data, the parameters that collapse onto them.
type Spurious = tuple[str, tuple[str, ...]]

_DOMAINS = {"real": REAL, "positive": POSITIVE, "scale": POSITIVE, "unit": UNIT}


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """A likelihood family. Only ``name``, ``parameters`` and one of ``dist`` and ``logp`` are needed.

    Functions take the parameters by keyword, and the number of trials as ``n``. ``dist``, ``logp``,
    ``logcdf``, ``logsf`` and ``mean`` are written with PyTensor; the others with NumPy.

    Parameters
    ----------
    name
        What the family is called in print.
    parameters
        Each parameter's domain: ``"real"``, ``"positive"``, ``"unit"``, ``(low, high)``, or
        ``"scale"`` for a positive parameter in the response's units.
    dist
        A PyMC distribution, or a function that returns an unnamed one. It supplies draws, and
        whichever of ``logp``, ``logcdf`` and ``logsf`` are not given.
    logp, logcdf, logsf
        Functions of the value and the parameters. Censoring and truncation need the last two.
    draw
        Responses from a NumPy generator and arrays of the parameters, if ``dist`` is absent or slow.
    support
        ``"real"``, ``"positive"``, ``"nonnegative"``, ``"unit"``, ``"count"`` or ``"positive_count"``.
    mean
        The expected response, for ``predict`` and for ordering a mixture's components.
    start
        Rough estimates from a `Sample`. They start the search and centre the default priors.
    location
        The parameter that a regression's linear predictor sets.
    links
        The links offered for it, the default first. By default they follow from its domain.
    priors
        Default priors as text, from a `Sample`, where the rule for the domain does not suit.
    levels_off
        Parameters whose likelihood tends to a positive constant, so that a flat prior is improper.
    shape
        ``"log-concave"`` or ``"unimodal"`` if the likelihood is known to be; either saves a search.
        ``"unbounded"`` if it always is, so that the best regular maximum is the one wanted.
    trials
        Whether the response counts successes in a known number of trials.

    Examples
    --------
    >>> import pymc as pm
    >>> moyal = pmlik.Family("moyal", {"mu": "real", "sigma": "scale"}, pm.Moyal, location="mu")
    >>> pmlik.iid([0.4, 1.1, 1.3, 2.0, 5.2], moyal).find_MLE().params.round(2).to_dict()
    {'mu': 1.1, 'sigma': 0.63}
    """

    name: str
    parameters: Mapping[str, Any]
    dist: Any = None
    _: KW_ONLY
    logp: Callable[..., Any] | None = None
    logcdf: Callable[..., Any] | None = None
    logsf: Callable[..., Any] | None = None
    draw: Callable[..., np.ndarray] | None = None
    support: str = "real"
    mean: Callable[..., Any] | None = None
    start: Callable[[Sample], Mapping[str, Any]] | None = None
    location: str | None = None
    links: Mapping[str, Link] | None = None
    priors: Callable[[Sample], Mapping[str, str]] | None = None
    levels_off: Sequence[str] = ()
    shape: str | None = None
    trials: bool = False
    # The response on the scale where the location adds to it, and that scale's inverse.
    working: tuple[Callable[[Any], Any], Callable[[Any], Any]] = (np.asarray, np.asarray)
    # The log density is quadratic in the working response and the location: two moments suffice.
    quadratic: bool = False
    # Limits that the least and greatest response put on parameters.
    bounds: Callable[[float, float], Mapping[str, tuple[float, float]]] | None = None
    # The coordinates of array parameters, from the response's levels or columns.
    coords: Callable[[Sequence[Any]], Mapping[str, Mapping[str, Sequence[Any]]]] | None = None
    multivariate: bool = False
    # The same family in the parameters that a regression uses.
    regression: Family | None = None
    # The parameter that stands in for a regression's intercept, with the opposite sign.
    baseline: str | None = None
    # The families that are special cases, each with the parameter that goes to its edge there, if any.
    contains: Mapping[str, str | None] = field(default_factory=dict)
    # The parameter, or the number, that is the power at which the tails' probability falls.
    tail_index: str | float | None = None
    # A parameter, not a scale, that sets the location's error, with the power that it does so by if it has one.
    dispersion: tuple[str, float | None] | None = None
    # Parameters whose likelihood may fall too slowly for a flat prior, though it does not level off.
    falls_slowly: Sequence[str] = ()
    # log P(lower < Y ≤ upper) from the two ends and the parameters, where the tails do not give it.
    log_between: Callable[..., Any] | None = None
    # `logcdf` and `logsf` take a step for each trial.
    tails_are_sums: bool = False
    domains: Mapping[str, Domain] = field(init=False)

    has_own_starts = False  # whether `own_starts` covers its maxima, so that a search needs no others

    def __post_init__(self) -> None:
        if self.dist is None and self.logp is None:
            raise InputError(f"The family {self.name!r} needs a PyMC distribution or a logp function.")
        if self.support not in SUPPORTS:
            raise unknown("support", self.support, SUPPORTS)
        for name in (*self.levels_off, *([self.location] if self.location else [])):
            if name not in self.parameters:
                raise unknown("parameter", name, self.parameters)
        object.__setattr__(self, "domains", {name: _domain(kind) for name, kind in self.parameters.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        """One of pmlik's own travels by name, so that it keeps its identity and its compiled kernels."""
        from pmlik.families import find_form, name_of  # the registry is made of families

        if name := name_of(self):
            return find_form, (name, find_form(name, for_regression=True) is self)
        stated = {each.name: getattr(self, each.name) for each in fields(self)}
        return object.__new__, (type(self),), ByValue(stated)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"

    @cached_property
    def values(self) -> Support:
        return SUPPORTS[self.support]

    @cached_property
    def scales(self) -> list[str]:
        return [name for name, kind in self.parameters.items() if kind == "scale"]

    @property
    def dispersions(self) -> dict[str, float | None]:
        """`dispersion`, or else the scales."""
        return dict([self.dispersion] if self.dispersion else [(name, 1.0) for name in self.scales])

    def variables(self, levels: Sequence[Any]) -> list[Variable]:
        coords = self.coords(levels) if self.coords else {}
        return [Variable(name, coords.get(name, {}), domain) for name, domain in self.domains.items()]

    def links_for(self, parameter: str) -> Mapping[str, Link]:
        links = self.links if parameter == self.location and self.links else LINKS.get(self.domains[parameter])
        if not links:
            raise InputError(f"The {self.name} family's {parameter} cannot have a formula.")
        return links

    def distribution(self, **parameters: Any) -> Any:
        if self.dist is None:
            raise InputError(f"This needs draws, so give the family {self.name!r} a `dist`.")
        return getattr(self.dist, "dist", self.dist)(**parameters)

    def log_density(self, value: Any, /, **parameters: Any) -> Any:
        return self.logp(value, **parameters) if self.logp else pm.logp(self.distribution(**parameters), value)

    def log_tail(self, upper: bool, value: Any, /, **parameters: Any) -> Any:
        """log P(Y > value) if ``upper``, and otherwise log P(Y ≤ value)."""
        own, other = (self.logsf, self.logcdf) if upper else (self.logcdf, self.logsf)
        if own:
            return own(value, **parameters)
        if other and self.dist is None:
            return pm.math.log1mexp(other(value, **parameters))
        try:
            return (pm.logccdf if upper else pm.logcdf)(self.distribution(**parameters), value)
        except NotImplementedError, InputError:
            message = f"Censoring, truncation and quantiles need a `logcdf`, and the {self.name} family has none."
            raise InputError(message) from None

    def starting_values(self, sample: Sample) -> dict[str, Any]:
        given = self.start(sample) if self.start else {}
        return {name: given[name] if name in given else self._guess(name, sample) for name in self.domains}

    def _guess(self, name: str, sample: Sample) -> Any:
        domain = self.domains[name]
        if name in self.scales:
            return sample.sd
        is_location = name == self.location or (domain == REAL and self.scales and not self.location)
        if is_location and domain.contains(np.asarray(sample.mean / np.mean(sample.trials))):
            return sample.mean / np.mean(sample.trials)
        return domain.constrain(0.0)

    def reported(self, variables: Sequence[Variable]) -> list[Variable]:
        """The variables that results show, where they differ from those that have priors."""
        return list(variables)

    def report(self, values: Values) -> Values:
        return values

    def unreport(self, values: Values) -> Values:
        return values

    @property
    def base(self) -> Family:
        """The family that a builder is given: this one, or the one that it is a mixture of."""
        return self

    @property
    def builder(self) -> tuple[str, dict[str, int]]:
        """The builder that fits it to a sample, and the options that it needs besides `base`."""
        return "iid", {}

    @property
    def part_names(self) -> list[str]:
        """The subpopulations that a row may come from, along the first axis of every parameter."""
        return []

    @property
    def is_ordinal(self) -> bool:
        return any(isinstance(domain, Ordered) for domain in self.domains.values())

    @property
    def has_order(self) -> bool:
        """Whether one response can be above another."""
        return self.is_ordinal or not (self.multivariate or self.support in ("angle", "category"))

    @property
    def can_be_censored(self) -> bool:
        return self.support == "angle" or (self.has_order and self.support != "binary")

    # In these, ``values`` is a batch of the free parameters and ``fixed`` holds the others.

    def is_exchangeable(self, fixed: Mapping[str, np.ndarray]) -> bool:
        """Whether permuting every parameter's first axis alike leaves the likelihood as it is."""
        return False

    def ordering(self, values: Values, fixed: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each point of an exchangeable family, the permutation that results are reported in."""
        raise TypeError(f"The {self.name} family has nothing to put in order.")

    def memberships(self, sample: Sample, values: Values, fixed: Mapping[str, np.ndarray]) -> Values:
        """How well each of `part_names` explains each row, over (part, point, row)."""
        raise InputError("Only a mixture has components that rows can be members of.")

    def why_spurious(self, sample: Sample, values: Values, fixed: Mapping[str, np.ndarray]) -> Spurious | None:
        """Why the maximum at one point is an artefact of an unbounded likelihood, if it is."""
        return None

    def own_starts(self, sample: Sample, fixed: Mapping[str, np.ndarray]) -> list[Values]:
        """Values from which a search may reach other maxima than it does from ``start``."""
        return []

    def require_testable_against(self, null: Family) -> None:
        """Raise `InputError` if the likelihood ratio against a special case is not chi-square."""

    def responses(self, parameters: Values, draw: Callable[[Family, Values], np.ndarray], rng: Any) -> np.ndarray:
        """A response for each entry of the parameters' first axis, where ``draw`` simulates a `base` family."""
        return draw(self, parameters)

    def reparametrised(self, convert: Callable[..., Mapping[str, Any]], **changes: Any) -> Family:
        """This family, with a regression form whose parameters ``convert`` maps to these."""

        def through(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *value, **parameters: function(*value, **convert(**parameters))

        functions = {"dist": self.distribution} | {n: getattr(self, n) for n in ("logp", "logcdf", "logsf", "draw")}
        converted: dict[str, Any] = {name: through(function) for name, function in functions.items() if function}
        return replace(self, regression=replace(self, **converted, **changes))


def _domain(kind: Any) -> Domain:
    if isinstance(kind, Domain):
        return kind
    if isinstance(kind, tuple | list) and len(kind) == 2:
        return Domain(*map(float, kind))
    if kind not in _DOMAINS:
        raise unknown("domain", kind, _DOMAINS)
    return _DOMAINS[kind]
