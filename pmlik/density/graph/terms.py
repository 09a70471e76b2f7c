"""A PyMC model's terms, as graphs of one flat vector of unconstrained coordinates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from pmlik.density.graph.copies import in_order_of, initial_values
from pmlik.density.graph.covariances import SdsAndAngles, with_sds_and_angles
from pmlik.density.graph.execution import NO_COMPILER, evaluated
from pmlik.density.graph.functions import Compiler, Templates
from pmlik.density.graph.hierarchy import find_hierarchy, with_descendants
from pmlik.density.graph.lifting import Rows
from pmlik.domains import POSITIVE, REAL, UNIT, Domain
from pmlik.errors import InputError, listing
from pmlik.marks import Marks
from pmlik.parameters import Variable, match
from pmlik.priors.foreign import from_pymc
from pmlik.priors.prior import Prior

_UNITLESS = ("log", "logodds", "interval", "simplex", "log_exp_m1", "cholesky-corr", "correlations", SdsAndAngles.name)
_PROBES, _PROBE_SPREAD = 3, 0.3  # points around the start, at which each function is checked against PyTensor's
_DOMAINS = {"log": POSITIVE, "log_exp_m1": POSITIVE, "logodds": UNIT, "simplex": UNIT}
SERIES = ("AutoRegressive", "RandomWalk", "GARCH", "EulerMaruyama")
_LEAST_DATA = 3  # entries; a smaller constant is more likely a prior's argument


class Options(NamedTuple):
    """Those of `wrap`, and the model's own marks."""

    latent: Sequence[str] | None
    potentials: Mapping[str, str]
    marks: Marks


def _check_potentials(model: Any, given: Mapping[str, str]) -> dict[str, str]:
    names = [potential.name for potential in model.potentials]
    roles = {match(name, names, "Potential"): role for name, role in given.items()}
    if unsaid := [name for name in names if roles.get(name) not in ("likelihood", "prior")]:
        raise InputError(
            f"Say whether each Potential is likelihood or prior, as in potentials={{{unsaid[0]!r}: 'likelihood'}}. "
            f"It is not said for: {listing(unsaid)}."
        )
    return roles


def _refuse_minibatches(model: Any) -> None:
    ends = [*model.basic_RVs, *model.potentials, *map(model.rvs_to_values.get, model.observed_RVs)]
    if any(each.owner and "Minibatch" in type(each.owner.op).__name__ for each in ancestors(ends)):
        raise InputError(
            "A model with pm.Minibatch or total_size has a different likelihood at every call, or a scaled one. "
            "Give it all of the data, and no total_size."
        )


def _shape(rv: Any) -> tuple[int, ...]:
    return tuple(rv.shape.eval(mode=NO_COMPILER))


class Terms:
    """A frozen copy of the model, so that the user's is never touched and its later changes never seen.

    ``likelihood`` and ``priors`` hold elementwise log densities by name. Latent variables' coordinates
    come last.
    """

    def __init__(self, model: Any, options: Options, templates: Templates) -> None:
        with pm.Model(model=None):
            self.model = model = with_sds_and_angles(in_order_of(model, freeze_dims_and_data(model)))
        self.roles = _check_potentials(model, options.potentials)
        _refuse_minibatches(model)
        everything = [*model.free_RVs, *model.observed_RVs, *model.potentials]
        try:
            logps = dict(zip((v.name for v in everything), model.logp(everything, False, False), strict=True))
        except (ValueError, NotImplementedError) as error:
            raise InputError(f"PyMC has no log density for this model: {error}") from None
        initial = initial_values(model, transformed=True, templates=templates)
        self._choose(options, logps, {rv: value.size for rv, value in initial.items()})
        self._lay_out({rv.name: initial[rv] for rv in self.free})
        observed = [rv.name for rv in model.observed_RVs] + self._potentials("likelihood")
        if not observed:
            raise InputError("The model has no observed variable and no likelihood Potential, so it has no likelihood.")
        self.likelihood = {name: self._of_point(logps[name]) for name in observed}
        prior_names = [rv.name for rv in self.free] + self._potentials("prior")
        self.priors = {name: self._of_point(logps[name]) for name in prior_names}
        self.jacobians = {rv.name: self._jacobian(rv) for rv in self.free}
        self.compiler = Compiler(self.point, self.probes, templates=templates)
        self._name_outputs()

    def _potentials(self, role: str) -> list[str]:
        return [name for name, given in self.roles.items() if given == role]

    def _choose(self, options: Options, logps: Mapping[str, Any], sizes: Mapping[Any, int]) -> None:
        """Imputed responses that nothing else uses integrate to one. Other imputed values are latent."""
        model, names = self.model, [rv.name for rv in self.model.free_RVs]
        of_likelihood = [model[name] for name in self._potentials("likelihood")]
        found = find_hierarchy(model, sizes, of_likelihood)
        self._lower_levels, latent = (found.latent - options.marks.start.keys()) | options.marks.latent, options.latent
        chosen = set(self._lower_levels) if latent is None else {match(name, names, "free variable") for name in latent}
        self.dropped = []
        for rv in model.free_RVs:
            if rv.name.endswith("_unobserved") and rv.name.removesuffix("_unobserved") in model.named_vars:
                is_used = model.rvs_to_values[rv] in ancestors([logp for n, logp in logps.items() if n != rv.name])
                chosen.add(rv.name)
                self.dropped += [] if is_used else [rv]
        kept = [rv for rv in model.free_RVs if rv not in self.dropped]
        self.discrete = [rv.name for rv in kept if not rv.dtype.startswith("float")]
        chosen |= {rv.name for rv in with_descendants(model, {model[name] for name in self.discrete})}
        self.local_scales = sorted(found.local_scales & chosen)
        self.top = [rv for rv in kept if rv.name not in chosen]
        self.latent = [rv for rv in kept if rv.name in chosen]
        self.free = self.top + self.latent
        if not self.top:
            raise InputError("The model has no continuous parameter to fit, above its latent and discrete variables.")
        for rv in self.top:
            if parents := set(self.latent) & set(ancestors(rv.owner.inputs)):
                raise InputError(f"{rv.name} depends on the latent {parents.pop().name}, so it must be latent too.")

    def _lay_out(self, initial: Mapping[str, np.ndarray]) -> None:
        ends = np.cumsum([0, *(value.size for value in initial.values())])
        self.start = np.concatenate([np.ravel(value) for value in initial.values()]).astype(float)
        self.point = pt.tensor("point", shape=(len(self.start),))
        self.index, self._pieces, unitless = {}, {}, []
        for rv, start, end in zip(self.free, ends.tolist(), ends[1:].tolist(), strict=False):
            shape, value = initial[rv.name].shape, self.model.rvs_to_values[rv]
            self.index[rv.name] = np.arange(start, end).reshape(shape)
            piece = self.point[start:end].reshape(shape) if shape else self.point[start]
            self._pieces[value] = value.type.filter_variable(piece.astype(value.dtype))
            kind = getattr(self.model.rvs_to_transforms[rv], "name", "")
            logged = np.arange(shape[-1]) > 0 if kind == "ordered" else kind in _UNITLESS
            unitless.append(np.broadcast_to(logged, shape).ravel())
        self.unitless = np.concatenate(unitless)
        self.sizes = np.where(self.unitless | (self.start == 0), 1, np.abs(self.start))
        moves = _PROBE_SPREAD * self.sizes * np.random.default_rng(0).normal(size=(_PROBES, len(self.start)))
        for name in self.discrete:
            moves[:, self.index[name]] = 0
        self.probes = self.start + moves

    @cached_property
    def unit_basis(self) -> np.ndarray:
        """A large move in each coordinate."""
        return np.diag(self.sizes)

    def _of_point(self, graph: Any) -> Any:
        return graph_replace(graph, self._pieces, strict=False)

    def _jacobian(self, rv: Any) -> Any:
        transform = self.model.rvs_to_transforms[rv]
        if transform is None:
            return pt.zeros(())
        log_det = transform.log_jac_det(self.model.rvs_to_values[rv], *rv.owner.inputs).sum()
        return self._of_point(self.model.replace_rvs_by_values([log_det])[0])

    @cached_property
    def mode_scales(self) -> dict[str, Any]:
        """What a prior gains for the MAP, where its variable's own scale would leave a hierarchy with no mode.

        A density of a Cholesky factor's entries rises without limit as a later row's sd goes to zero.
        """
        return {
            rv.name: self._of_point(transform.to_sds_and_correlations(self.model.rvs_to_values[rv]))
            for rv in self.top
            if self.latent and isinstance(transform := self.model.rvs_to_transforms[rv], SdsAndAngles)
        }

    def _name_outputs(self) -> None:
        model = self.model
        usable = [d for d in model.deterministics if not set(self.dropped) & set(ancestors([d]))]
        graphs = model.replace_rvs_by_values([*self.free, *usable])
        self.outputs = {v.name: self._of_point(graph) for v, graph in zip([*self.free, *usable], graphs, strict=True)}
        self.natural = self.compiler.batched([self.outputs[rv.name] for rv in self.free])
        shapes = [value.shape[1:] for value in self.natural(self.start[None])]
        self.variables = {rv.name: self.describe(rv.name, shape) for rv, shape in zip(self.free, shapes, strict=True)}
        self.deterministics = [d.name for d in usable]

    def describe(self, name: str, shape: tuple[int, ...]) -> Variable:
        dims = self.model.named_vars_to_dims.get(name) or (None,) * len(shape)
        coords: dict[Any, Any] = {}
        for at, (dim, length) in enumerate(zip(dims, shape, strict=False)):
            labels = self.model.coords.get(dim)
            usable = dim and dim not in coords and (labels is None or len(labels) == length)
            coords[dim if usable else f"{name}_dim_{at}"] = labels if usable and labels is not None else range(length)
        return Variable(name, coords)

    @cached_property
    def derive(self) -> Any:
        return self.row_compiler.batched([self.outputs[name] for name in self.deterministics])

    @cached_property
    def pointwise(self) -> Any:
        return self.row_compiler.batched(list(self.likelihood.values()))

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each likelihood term."""
        shapes = [term.type.shape for term in self.likelihood.values()]
        if any(None in shape for shape in shapes):
            shapes = [value.shape[1:] for value in self.compiler.batched(list(self.likelihood.values()))(self.probes)]
        return dict(zip(self.likelihood, shapes, strict=True))

    @cached_property
    def row_compiler(self) -> Compiler:
        """For graphs that hold the data. A count of rows that is also a free variable's length cannot change."""
        counts = {max(each.shape, default=1) for each in self.data.values()}
        counts = (counts | {max(shape, default=1) for shape in self.shapes.values()}) - {0, 1}
        free = counts.difference(*(variable.shape for variable in self.variables.values()))
        return replace(self.compiler, rows=Rows(frozenset(counts), frozenset(free)))

    @cached_property
    def cost(self) -> int:
        return sum(map(math.prod, self.shapes.values())) + len(self.start)

    @cached_property
    def data(self) -> dict[str, np.ndarray]:
        values = {rv.name: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        return {name: evaluated(value) for name, value in values.items()}

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        """The responses and predictors in the likelihood."""
        constants = [v.data for v in ancestors(self.likelihood.values()) if type(v) is pt.TensorConstant]
        numbers = [each.astype(float) for each in constants if each.size >= _LEAST_DATA]
        return [each for each in numbers if np.isfinite(each).all() and np.ptp(each)]

    def _has_free_parents(self, rv: Any) -> bool:
        return bool(set(self.free) & set(ancestors(rv.owner.inputs)))

    @cached_property
    def top_level(self) -> dict[str, Prior | None]:
        """The priors that influence is measured for. One that has a free parent has no description."""
        own = [rv for rv in self.top if rv.name not in self._lower_levels]
        found = {rv.name: None if self._has_free_parents(rv) else from_pymc(rv) for rv in own}
        return found | dict.fromkeys(self._potentials("prior"))

    @cached_property
    def domains(self) -> dict[str, Domain]:
        """The support of each prior, where that is one interval."""
        found = {}
        for rv in self.free:
            prior, kind = self.top_level.get(rv.name), getattr(self.model.rvs_to_transforms[rv], "name", "")
            is_one_interval = prior is not None and not prior.joint and not any(map(np.ndim, prior.support))
            found[rv.name] = (
                Domain(*map(float, prior.support)) if prior and is_one_interval else _DOMAINS.get(kind, REAL)
            )
        return found

    def observations_in(self, name: str) -> int:
        """How many observations each entry of a likelihood term covers. A row of several columns counts as one."""
        shape = self.shapes[name]
        if name not in self.data or self.data[name].ndim == len(shape):
            return 1
        kind = type(self.model[name].owner.op).__name__
        is_series = kind.startswith(SERIES) or not (shape or "Multinomial" in kind)
        return self.data[name].shape[len(shape)] if is_series else 1

    @cached_property
    def unmasked(self) -> dict[str, tuple[str, np.ndarray]]:
        """For a variable with missing values, by its observed part's name: its own, and which entries those are."""
        found = {}
        for name in self.data:
            whole, missing = name.removesuffix("_observed"), name.removesuffix("_observed") + "_unobserved"
            if whole != name and missing in self.model.named_vars:
                marks = {self.model[name]: 1, self.model[missing]: 0}
                marked = graph_replace(
                    self.model[whole], {rv: pt.full(_shape(rv), mark, rv.dtype) for rv, mark in marks.items()}
                )
                found[name] = (whole, marked.eval(mode=NO_COMPILER) == 1)
        return found

    @cached_property
    def forward(self) -> Any:
        """From natural values, laid end to end, to the coordinates."""
        sizes = [len(self.variables[rv.name].labels) for rv in self.free]
        flat, ends = pt.tensor("natural", shape=(sum(sizes),)), np.cumsum([0, *sizes]).tolist()
        given = {
            rv: rv.type.filter_variable(flat[a:b].reshape(self.variables[rv.name].shape).astype(rv.dtype))
            for rv, a, b in zip(self.free, ends, ends[1:], strict=False)
        }
        transforms = self.model.rvs_to_transforms
        parts = [transforms[rv].forward(rv, *rv.owner.inputs) if transforms[rv] else rv for rv in self.free]
        probes = np.hstack([value.reshape(_PROBES, -1) for value in self.natural(self.probes)])
        coordinates = graph_replace(pt.concatenate([part.ravel() for part in parts]), given, strict=False)
        return replace(self.compiler, point=flat, probes=probes).batched([coordinates])
