"""Replacing each run of elementwise operations in a graph with one formula.

PyTensor then differentiates and rewrites a graph of a few nodes, where the full one would take it
minutes. Formulas also have second derivatives where PyTensor's special functions have none.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import FunctionGraph
from pytensor.tensor.elemwise import Elemwise

from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import ZERO, Expr, constant, symbol
from pmlik.algebra.program import Program, compile_program
from pmlik.algebra.translate import scalar_function


class Formula(ps.ScalarOp):
    """A scalar operation given by expressions, whose pullback is one formula too."""

    def __init__(self, outputs: Sequence[Expr], inputs: Sequence[Expr]) -> None:
        self.expressions, self.symbols = tuple(outputs), tuple(inputs)
        self.nin, self.nout, self._names = len(inputs), len(outputs), [str(at) for at in range(len(inputs))]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and (other.expressions, other.symbols) == (self.expressions, self.symbols)

    def __hash__(self) -> int:
        return hash(self.expressions)

    def resolve_dtypes(self, input_dtypes: Any) -> Any:
        return ("float64",) * self.nin, ("float64",) * self.nout

    @cached_property
    def _program(self) -> Program:
        return compile_program(self.expressions)

    def evaluate(self, values: Sequence[Any]) -> list[Any]:
        return self._program(dict(zip(self._names, values, strict=True)))

    def impl(self, *values: Any) -> Any:
        return self.evaluate(values) if self.nout > 1 else self.evaluate(values)[0]

    def pullback(self, inputs: Any, outputs: Any, adjoints: Any) -> list[Any]:
        used = [
            (e, a) for e, a in zip(self.expressions, adjoints, strict=True) if not isinstance(a.type, DisconnectedType)
        ]
        weights = [symbol(str(self.nin + at), varies=True) for at in range(len(used))]
        slopes = gradient(sum((w * e for w, (e, _) in zip(weights, used, strict=True)), ZERO), self.symbols)
        needed = [slope for slope in dict.fromkeys(slopes) if slope is not ZERO]
        formula = Formula(needed, [*self.symbols, *weights])
        found = formula(*inputs, *(adjoint for _, adjoint in used), return_list=True) if needed else []
        return [ps.constant(0.0, dtype="float64") if slope is ZERO else found[needed.index(slope)] for slope in slopes]


def _function_of(variable: Any) -> Any:
    """How to build the variable's expression from its inputs', if it is elementwise and known."""
    node = variable.owner
    if node is None or not isinstance(node.op, Elemwise) or len(node.outputs) > 1:
        return None
    return None if variable.dtype.startswith(("int", "uint")) else scalar_function(node.op.scalar_op, interior=False)


def _fused(root: Any, varying: set[Any]) -> Any:
    leaves: list[Any] = []
    known: dict[Any, Expr] = {}

    def read(variable: Any) -> Expr:
        if variable not in known:
            if variable in varying and (build := _function_of(variable)):
                known[variable] = build(*map(read, variable.owner.inputs))
            elif isinstance(variable, pt.TensorConstant) and variable.data.size == 1:
                known[variable] = constant(variable.data.item())
            else:
                known[variable] = symbol(str(len(leaves)), variable in varying and variable.dtype.startswith("float"))
                leaves.append(variable)
        return known[variable]

    expression = read(root)
    inputs = [
        pt.constant(v.data, dtype="float64") if isinstance(v, pt.TensorConstant) else v.astype("float64")
        for v in leaves
    ]
    return Elemwise(Formula([expression], [known[leaf] for leaf in leaves]))(*inputs).astype(root.dtype)


def fuse(graph: FunctionGraph, point: Any) -> None:
    varying = {point}
    for node in (nodes := graph.toposort()):
        varying.update(node.outputs if varying.intersection(node.inputs) else ())
    for node in reversed(nodes):
        root = node.outputs[0]
        if root in graph.variables and root in varying and _function_of(root) and root.dtype.startswith("float"):
            graph.replace(root, _fused(root, varying))
