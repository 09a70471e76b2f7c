"""Copying a PyMC model whole: with its initial values, and in the order in which it was written."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from pmlik.density.graph.execution import NO_COMPILER
from pmlik.density.graph.functions import Templates
from pmlik.density.graph.lifting import Lifted
from pmlik.internals import make_initial_point_expression


def in_order_of(original: Any, copy: Any) -> Any:
    """PyMC's copies list their variables in an order of their own, and users expect the one they wrote."""
    names = [variable.name for variable in (*original.basic_RVs, *original.deterministics, *original.potentials)]
    for variables in (copy.free_RVs, copy.observed_RVs, copy.deterministics, copy.potentials):
        variables.sort(key=lambda variable: names.index(variable.name))
    return copy


def initial_values(model: Any, transformed: bool, templates: Templates) -> dict[Any, np.ndarray]:
    """PyMC's own, without the wait for its default compiler."""
    graphs = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={rv: given for rv, given in model.rvs_to_initial_values.items() if given is not None},
        return_transformed=transformed,
    )
    generators = [each for each in graph_inputs(graphs) if isinstance(each.type, RandomType)]
    values = templates.kept(
        (initial_values, Lifted(generators, (), graphs).key),
        lambda: pm.compile([], graphs, random_seed=0, mode=NO_COMPILER)(),
    )
    return dict(zip(model.free_RVs, values, strict=True))


def copy_of(model: Any) -> Any:
    """Unlike ``model.copy``, this keeps initial values. Symbolic ones become numbers."""
    given = model.rvs_to_initial_values
    symbolic = [rv for rv, value in given.items() if isinstance(value, pt.TensorVariable)]
    numbers, before = initial_values(model, False, Templates()) if symbolic else {}, dict(given)
    try:
        given.update({rv: numbers[rv] for rv in symbolic})
        with pm.Model(model=None):
            return in_order_of(model, freeze_dims_and_data(model, dims=[], data=[]))
    finally:
        given.update(before)
