"""A PyMC model's terms, as graphs of one flat vector of unconstrained coordinates."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from pmlik.density.graph.execution import batched
from pmlik.errors import InputError, listing
from pmlik.internals import make_initial_point_expression
from pmlik.parameters import Variable, match
from pmlik.priors.prior import Prior
from pmlik.priors.reading import from_pymc

_UNITLESS = ("log", "logodds", "interval", "simplex", "log_exp_m1", "cholesky-corr", "correlations")
_LEAST_DATA = 3  # entries; a smaller constant is more likely a prior's argument


def _check_potentials(model: Any, given: Mapping[str, str]) -> dict[str, str]:
    names = [potential.name for potential in model.potentials]
    roles = {match(name, names, "Potential"): role for name, role in given.items()}
    if unsaid := [name for name in names if roles.get(name) not in ("likelihood", "prior")]:
        raise InputError(
            f"Say whether each Potential is likelihood or prior, as in potentials={{{unsaid[0]!r}: 'likelihood'}}. "
            f"It is not said for: {listing(unsaid)}."
        )
    return roles


def in_order_of(original: Any, copy: Any) -> Any:
    """PyMC's copies list their variables in an order of their own, and users expect the one they wrote."""
    names = [variable.name for variable in (*original.basic_RVs, *original.deterministics, *original.potentials)]
    for variables in (copy.free_RVs, copy.observed_RVs, copy.deterministics, copy.potentials):
        variables.sort(key=lambda variable: names.index(variable.name))
    return copy


class Terms:
    """A frozen copy of the model, so that the user's is never touched and its later changes never seen.

    ``likelihood`` and ``priors`` hold elementwise log densities by name. Latent variables' coordinates
    come last.
    """

    def __init__(self, model: Any, latent: Sequence[str], potentials: Mapping[str, str]) -> None:
        with pm.Model(model=None):
            self.model = model = in_order_of(model, freeze_dims_and_data(model))
        self.roles = _check_potentials(model, potentials)
        everything = [*model.free_RVs, *model.observed_RVs, *model.potentials]
        logps = dict(zip((v.name for v in everything), model.logp(everything, jacobian=False, sum=False), strict=True))
        self._choose(latent, logps)
        initial = self._initial_point()
        self._lay_out({rv.name: initial[rv] for rv in self.free})
        observed = [rv.name for rv in model.observed_RVs] + [
            n for n, role in self.roles.items() if role == "likelihood"
        ]
        if not observed:
            raise InputError("The model has no observed variable and no likelihood Potential, so it has no likelihood.")
        self.likelihood = {name: self._of_point(logps[name]) for name in observed}
        prior_names = [rv.name for rv in self.free] + [n for n, role in self.roles.items() if role == "prior"]
        self.priors = {name: self._of_point(logps[name]) for name in prior_names}
        self.jacobians = {rv.name: self._jacobian(rv) for rv in self.free}
        self._name_outputs()

    def _choose(self, latent: Sequence[str], logps: Mapping[str, Any]) -> None:
        """Imputed responses that nothing else uses integrate to one; the others are latent."""
        model = self.model
        names = [rv.name for rv in model.free_RVs]
        chosen = {match(name, names, "free variable") for name in latent}
        self.dropped = []
        for rv in model.free_RVs:
            if rv.name.endswith("_unobserved") and rv.name.removesuffix("_unobserved") in model.named_vars:
                used = model.rvs_to_values[rv] in ancestors([logp for n, logp in logps.items() if n != rv.name])
                if used:
                    chosen.add(rv.name)
                else:
                    self.dropped.append(rv)
        kept = [rv for rv in model.free_RVs if rv not in self.dropped]
        if discrete := [rv.name for rv in kept if not rv.dtype.startswith("float")]:
            raise InputError(
                f"pmlik cannot fit the discrete free variable {listing(discrete)}. "
                "Sum it out of the likelihood, for example with pm.Mixture."
            )
        self.top = [rv for rv in kept if rv.name not in chosen]
        self.latent = [rv for rv in kept if rv.name in chosen]
        self.free = self.top + self.latent
        if not self.top:
            raise InputError("The model has no free parameter to fit.")
        for rv in self.top:
            if parents := set(self.latent) & set(ancestors(rv.owner.inputs)):
                raise InputError(f"{rv.name} depends on the latent {parents.pop().name}, so it must be latent too.")

    def _initial_point(self) -> dict[Any, np.ndarray]:
        """PyMC's own, without the wait for its default compiler."""
        model = self.model
        strategies = {rv: given for rv, given in model.rvs_to_initial_values.items() if given is not None}
        graphs = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=strategies,
            return_transformed=True,
        )
        return dict(zip(model.free_RVs, pm.compile([], graphs, random_seed=0, mode="FAST_COMPILE")(), strict=True))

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

    def _of_point(self, graph: Any) -> Any:
        return graph_replace(graph, self._pieces, strict=False)

    def _jacobian(self, rv: Any) -> Any:
        transform = self.model.rvs_to_transforms[rv]
        if transform is None:
            return pt.zeros(())
        log_det = transform.log_jac_det(self.model.rvs_to_values[rv], *rv.owner.inputs).sum()
        return self._of_point(self.model.replace_rvs_by_values([log_det])[0])

    def _name_outputs(self) -> None:
        model = self.model
        usable = [d for d in model.deterministics if not set(self.dropped) & set(ancestors([d]))]
        graphs = model.replace_rvs_by_values([*self.free, *usable])
        self.outputs = {v.name: self._of_point(graph) for v, graph in zip([*self.free, *usable], graphs, strict=True)}
        self.natural = batched(self.point, [self.outputs[rv.name] for rv in self.free])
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
        return batched(self.point, [self.outputs[name] for name in self.deterministics])

    @cached_property
    def pointwise(self) -> Any:
        return batched(self.point, list(self.likelihood.values()))

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each likelihood term."""
        return {name: v.shape[1:] for name, v in zip(self.likelihood, self.pointwise(self.start[None]), strict=True)}

    @cached_property
    def cost(self) -> int:
        return sum(map(math.prod, self.shapes.values())) + len(self.start)

    @cached_property
    def data(self) -> dict[str, np.ndarray]:
        values = {rv.name: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        return {name: np.asarray(value.eval(mode="FAST_COMPILE")) for name, value in values.items()}

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        """The responses and predictors in the likelihood."""
        constants = [v.data for v in ancestors(self.likelihood.values()) if isinstance(v, pt.TensorConstant)]
        numbers = [each.astype(float) for each in constants if each.size >= _LEAST_DATA]
        return [each for each in numbers if np.isfinite(each).all() and np.ptp(each)]

    def _has_free_parents(self, rv: Any) -> bool:
        return bool(set(self.free) & set(ancestors(rv.owner.inputs)))

    @cached_property
    def top_level(self) -> dict[str, Prior | None]:
        """The priors that influence is measured for. An array with free parents is a lower level."""
        found: dict[str, Prior | None] = {}
        for rv in self.top:
            if not self._has_free_parents(rv):
                found[rv.name] = from_pymc(rv)
            elif rv.ndim == 0:
                found[rv.name] = None
        return found | {name: None for name, role in self.roles.items() if role == "prior"}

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
        return batched(flat, [graph_replace(pt.concatenate([part.ravel() for part in parts]), given, strict=False)])
