"""The likelihood and the prior of a PyMC model, each compiled once for every use."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from pmlik.density.graph.differentiable import Differentiable, summed_rows
from pmlik.density.graph.functions import Templates
from pmlik.density.graph.shown import Shown
from pmlik.density.graph.terms import Options, Terms
from pmlik.density.kinks import round_inner_kinks, round_kinks, support_margins
from pmlik.density.traits import Kinks
from pmlik.pickling import ByValue


class CompiledModel:
    """The data, which priors are on, and the rounding of kinks are all inputs of the compiled code.

    It pickles as the model, and is read again where it arrives.
    """

    def __init__(self, model: Any, options: Options, templates: Templates | None = None) -> None:
        self.model, self.options = model, options
        self.terms = terms = Terms(model, options, templates or Templates())
        self._width = pt.dscalar("width")
        self._prior_on = pt.tensor("prior on", shape=(len(terms.priors),))
        self._jacobian_on = pt.tensor("jacobian on", shape=(len(terms.jacobians),))
        self._compiled: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledModel, (ByValue(self.model), self.options)

    def changed(self, model: Any, options: Options) -> CompiledModel:
        """A like model, which compiles only the graphs that differ from this one's in more than their data."""
        return CompiledModel(model, options, self.terms.compiler.templates)

    @cached_property
    def shown(self) -> Shown:
        return Shown(self.terms)

    def _rounded(self, terms: Mapping[str, Any], rounding: Callable[..., Any]) -> dict[str, Any]:
        """Those of the terms that the rounding changes."""
        rounded = {name: rounding(term, [self.terms.point], self._width) for name, term in terms.items()}
        return {name: term for name, term in rounded.items() if term is not terms[name]}

    @cached_property
    def rounded_priors(self) -> dict[str, Any]:
        return self._rounded(self.terms.priors, round_kinks)

    @cached_property
    def _outer_kinks(self) -> dict[str, Any]:
        return self._rounded(self.terms.likelihood, round_kinks)

    @cached_property
    def _rounded_likelihood(self) -> dict[str, Any]:
        return self._outer_kinks or self._rounded(self.terms.likelihood, round_inner_kinks)

    @cached_property
    def margins(self) -> list[Any]:
        return [each for term in self.terms.likelihood.values() for each in support_margins(term, [self.terms.point])]

    @property
    def likelihood_kinks(self) -> Kinks:
        if self._outer_kinks:
            return Kinks.LIKELY
        return Kinks.POSSIBLE if self._rounded_likelihood or self.margins else Kinks.NONE

    def _likelihood(self, smooth: bool, weights: Sequence[Any]) -> Any:
        total, terms = 0, self.terms.likelihood
        if smooth:
            barrier = sum(pt.switch(pt.isinf(margin), 0, pt.log(margin)).mean() for margin in self.margins)
            total, terms = self._width * barrier, terms | self._rounded_likelihood
        weighted = [pt.switch(w > 0, w * term, 0) for w, term in zip(weights, terms.values(), strict=False)]
        return sum((term.sum() for term in weighted or terms.values()), total)

    def _prior(self, smooth: bool) -> Any:
        jacobians = zip(self._jacobian_on, self.terms.jacobians.values(), strict=True)
        total = sum(pt.switch(pt.neq(weight, 0), weight * term, 0) for weight, term in jacobians)
        transforms = self.terms.model.rvs_to_transforms
        for at, (name, term) in enumerate((self.terms.priors | (self.rounded_priors if smooth else {})).items()):
            term = term.sum()
            if name in self.terms.mode_scales:  # free variables come first, so `at` is its Jacobian's place too
                term += pt.switch(self._jacobian_on[at], 0, self.terms.mode_scales[name])
            # A flat prior keeps the support that no transform enforces.
            enforced = transforms.get(self.terms.model[name]) is not None
            total += pt.switch(self._prior_on[at], term, 0 if enforced else pt.switch(pt.isinf(term), term, 0))
        return total

    def _once(self, key: Any, build: Callable[[], Any]) -> Any:
        if key not in self._compiled:
            self._compiled[key] = build()
        return self._compiled[key]

    def _of_rows(self, smooth: bool, weights: Sequence[np.ndarray]) -> Differentiable:
        total = self._likelihood(smooth, [pt.constant(each) for each in weights])
        bound = self.terms.row_compiler.bound([total], [self._width])
        return Differentiable(bound, self.terms.cost, summed_rows(bound))

    def likelihood(self, smooth: bool, weights: Sequence[np.ndarray] = ()) -> Differentiable:
        """Takes the width. Where the weights just choose rows, and the rows add up, the others cost nothing."""
        smooth = smooth and self.likelihood_kinks is not Kinks.NONE
        whole = self._once(("likelihood", smooth), lambda: self._of_rows(smooth, ()))
        if not weights:
            return whole
        if all(each.shape[:1] == (whole.rows,) for each in weights):
            by_row = np.hstack([each.reshape(whole.rows, -1) for each in weights])
            chosen = np.flatnonzero(by_row.any(axis=1))
            if len(chosen) and np.ptp(by_row[chosen]) == 0:
                return whole.on_rows(chosen, by_row.max())
        return self._of_rows(smooth, weights)

    def prior(self, smooth: bool) -> Differentiable:
        """Takes the width, which priors are on, and each Jacobian's weight."""
        others, smooth = [self._width, self._prior_on, self._jacobian_on], smooth and bool(self.rounded_priors)
        compiler, cost = self.terms.compiler, len(self.terms.start)
        return self._once(
            ("prior", smooth), lambda: Differentiable(compiler.bound([self._prior(smooth)], others), cost)
        )

    @cached_property
    def each_prior(self) -> Callable[..., Any]:
        return self.terms.compiler.batched([self.terms.priors[name] for name in self.terms.top_level])

    @cached_property
    def each_jacobian(self) -> Callable[..., Any]:
        return self.terms.compiler.batched(list(self.terms.jacobians.values()))

    def nuts(self, basis: np.ndarray | None, weights: tuple[Any, ...], **arrays: np.ndarray) -> Any:
        """The posterior of z under nutpie's own compiler, which has no Python in its loop.

        ``arrays`` are the ``centre``, and those of `GraphPriors.for_nuts`.
        """
        import nutpie

        data = arrays | ({} if basis is None else {"basis": basis})
        data |= {f"weights {at}": each for at, each in enumerate(weights)}
        # One array, as nutpie compiles the unpacking of each anew in every process.
        packed = np.concatenate([np.ravel(each) for each in data.values()])
        ends = np.cumsum([each.size for each in data.values()])

        def compile_model() -> Any:
            with pm.Model(model=None) as model:
                whole = pt.specify_shape(pm.Data("packed", packed), packed.shape)
                given = {
                    name: whole[end - each.size : end].reshape(each.shape)
                    for (name, each), end in zip(data.items(), ends.tolist(), strict=True)
                }
                z = pm.Flat("z", shape=len(self.terms.start))
                point = given["centre"] + (z if basis is None else given["basis"] @ z)
                inputs = {self.terms.point: point, self._prior_on: given["on"], self._jacobian_on: given["jacobians"]}
                of_rows = self._likelihood(False, [given[f"weights {at}"] for at in range(len(weights))])
                logp = graph_replace(of_rows + self._prior(False), inputs, strict=False)
                pm.Potential("logp", logp - (given["precision"] * (point - given["mean"]) ** 2).sum() / 2)
            return nutpie.compile_pymc_model(model)

        return self._once(("nuts", tuple(data)), compile_model).with_data(packed=packed)
