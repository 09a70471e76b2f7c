"""The likelihood and the prior of a PyMC model, each compiled once for every use."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from pmlik.density.graph.execution import Compiled, batched
from pmlik.density.graph.rounding import Rounding
from pmlik.density.graph.terms import Terms


class Parts:
    """Row weights, which priors are on, and the rounding of kinks are all inputs of the compiled code."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._width = pt.dscalar("width")
        self._weights = {name: pt.tensor(f"weights {name}", shape=shape) for name, shape in terms.shapes.items()}
        self._prior_on = pt.tensor("prior on", shape=(len(terms.priors),))
        self._jacobian_on = pt.tensor("jacobian on", shape=(len(terms.jacobians),))
        self._compiled: dict[Any, Any] = {}
        likelihood, priors = Rounding(terms.point, self._width), Rounding(terms.point, self._width)
        self._rounded = {name: likelihood(term) for name, term in terms.likelihood.items()}
        if not likelihood.kinked:  # a kinked likelihood is always rounded, and these are only for when a search fails
            self._rounded = {name: likelihood.inner_kinks(term) for name, term in self._rounded.items()}
        self._barrier, self.walled, self.kinked = (
            likelihood.barrier(),
            bool(likelihood.gaps) or likelihood.hidden,
            likelihood.kinked,
        )
        self.kinked_priors = []
        for name, term in terms.priors.items():
            priors.kinked = False
            self._rounded[name] = priors(term)
            self.kinked_priors += [name] if priors.kinked else []

    def _likelihood(self, smooth: bool, weighted: bool) -> Any:
        total = self._barrier if smooth else 0
        for name, term in self.terms.likelihood.items():
            term, weights = self._rounded[name] if smooth else term, self._weights[name]
            total += (pt.switch(weights > 0, weights * term, 0) if weighted else term).sum()
        return total

    def _prior(self, smooth: bool) -> Any:
        total = sum(pt.switch(self._jacobian_on[at], term, 0) for at, term in enumerate(self.terms.jacobians.values()))
        transforms = self.terms.model.rvs_to_transforms
        for at, (name, term) in enumerate(self.terms.priors.items()):
            term = (self._rounded[name] if smooth else term).sum()
            # A flat prior keeps the support that no transform enforces.
            enforced = transforms.get(self.terms.model[name]) is not None
            total += pt.switch(self._prior_on[at], term, 0 if enforced else pt.switch(pt.isinf(term), term, 0))
        return total

    def _once(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._compiled:
            self._compiled[key] = build()
        return self._compiled[key]

    def likelihood(self, smooth: bool, weighted: bool) -> Compiled:
        """Takes the width, and then the weights if it is weighted."""
        terms, others = self.terms, [self._width, *(self._weights.values() if weighted else ())]
        smooth = smooth and (self.kinked or self.walled)
        return self._once(
            ("likelihood", smooth, weighted),
            lambda: Compiled(terms.point, self._likelihood(smooth, weighted), others, terms.cost),
        )

    def prior(self, smooth: bool) -> Compiled:
        """Takes the width, which priors are on, and which Jacobians."""
        others, smooth = [self._width, self._prior_on, self._jacobian_on], smooth and bool(self.kinked_priors)
        point = self.terms.point
        return self._once(("prior", smooth), lambda: Compiled(point, self._prior(smooth), others, point.type.shape[0]))

    @cached_property
    def each_prior(self) -> Callable[..., Any]:
        return batched(self.terms.point, [self.terms.priors[name] for name in self.terms.top_level])

    def nuts(self, centre: np.ndarray, basis: np.ndarray | None, on: np.ndarray, weights: tuple[Any, ...]) -> Any:
        """The posterior of z under nutpie's own compiler, which has no Python in its loop."""
        import nutpie

        data = {"centre": centre} | ({} if basis is None else {"basis": basis})
        data |= {f"weights_{at}": each for at, each in enumerate(weights)}

        def compile_model() -> Any:
            with pm.Model(model=None) as model:
                given = {name: pt.specify_shape(pm.Data(name, value), value.shape) for name, value in data.items()}
                z = pm.Flat("z", shape=len(centre))
                point = given["centre"] + (z if basis is None else given["basis"] @ z)
                inputs = {self.terms.point: point, self._prior_on: pt.constant(on)}
                inputs[self._jacobian_on] = pt.constant(np.ones(len(self.terms.jacobians)))
                inputs |= {each: given[f"weights_{at}"] for at, each in enumerate(self._weights.values()) if weights}
                logp = self._likelihood(False, bool(weights)) + self._prior(False)
                pm.Potential("logp", graph_replace(logp, inputs, strict=False))
            return nutpie.compile_pymc_model(model)

        return self._once(("nuts", tuple(data), tuple(on)), compile_model).with_data(**data)
