"""A graph of one point as a function of a batch, with no data in it. Each form is built when it is first used."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import vectorize_graph
from pytensor.graph.utils import MethodNotDefined

from pmlik.density.graph.execution import Batched, fused, performed, simplified, stabilised, to_numpy, vectorised
from pmlik.density.graph.lifting import Lifted, row_axes


def _compiled(varying: Sequence[Any], outputs: Sequence[Any], others: Sequence[Any]) -> Batched:
    """By PyTensor's own compiler, one point at a time."""
    function, lock = pm.compile([*varying, *others], list(outputs), on_unused_input="ignore"), threading.Lock()

    def evaluate(*arguments: Any) -> list[np.ndarray]:
        batches, rest = arguments[: len(varying)], arguments[len(varying) :]
        with lock, np.errstate(all="ignore"):  # it keeps its working memory between calls
            found = [function(*row, *rest) for row in zip(*batches, strict=True)]
        return [np.array(each) for each in zip(*found, strict=True)]

    return evaluate


@dataclass(frozen=True, eq=False)
class Template:
    """Its functions take a batch of points, perhaps one of directions, the graph's other inputs and then its data.

    One that runs on NumPy has PyTensor's own function of one point as its ``reference``, and perhaps the
    ``row_axes`` along which its data may be cut. Any other is compiled by PyTensor.
    """

    graph: Lifted
    reference: Callable[..., Any] | None = None
    row_axes: Sequence[int | None] | None = None

    @classmethod
    def on_numpy(cls, given: Lifted) -> Self:
        plain = given._replace(outputs=stabilised(given.outputs))
        reference, axes = performed([*plain.inputs, *plain.data], plain.outputs), row_axes(plain)
        return cls(plain._replace(outputs=fused(plain.outputs, plain.inputs[0])), reference, axes)

    @property
    def is_compiled(self) -> bool:
        return self.reference is None

    @property
    def point(self) -> Any:
        return self.graph.inputs[0]

    @property
    def _rest(self) -> list[Any]:
        return [*self.graph.inputs[1:], *self.graph.data]

    def _batched(self, varying: Sequence[Any], outputs: Sequence[Any]) -> Batched:
        return (_compiled if self.is_compiled else vectorised)(varying, outputs, self._rest)

    @cached_property
    def values(self) -> Batched:
        return self._batched([self.point], self.graph.outputs)

    # The rest is for a graph whose output is one scalar.

    def _derivative(self, scalar: Any) -> Any | None:
        try:
            found = pt.grad(scalar, self.point, disconnected_inputs="ignore")
        except NullTypeGradError, NotImplementedError, MethodNotDefined:
            return None
        return found if self.is_compiled else simplified([found])[0]

    @cached_property
    def _direction(self) -> Any:
        return self.point.type("direction")

    @cached_property
    def first(self) -> Any | None:
        return self._derivative(self.graph.outputs[0])

    @cached_property
    def product(self) -> Any | None:
        """The Hessian times a direction. PyTensor would take minutes to compile that of a loop."""
        if self.is_compiled or self.first is None:
            return None
        return self._derivative((self.first * self._direction).sum())

    @cached_property
    def gradients(self) -> Batched:
        """With the values."""
        return self._batched([self.point], [*self.graph.outputs, self.first])

    @cached_property
    def products(self) -> Batched:
        """With the values and the gradients."""
        return self._batched([self.point, self._direction], [*self.graph.outputs, self.first, self.product])

    @cached_property
    def along_directions(self) -> Callable[..., Any]:
        """`products` at one point, whose value and gradient are then computed once."""
        directions = pt.tensor("directions", shape=(None, *self._direction.type.shape))
        outputs = vectorize_graph([*self.graph.outputs, self.first, self.product], {self._direction: directions})
        return to_numpy([self.point, directions, *self._rest], outputs)
