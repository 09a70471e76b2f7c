"""The tree that text is parsed into. Each node is a function of a batch of values by variable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmlik.parameters import Values


class Column(str):
    """A bare name among a call's arguments, as in ``slope(age)``."""

    __slots__ = ()


@dataclass(frozen=True)
class Number:
    value: float

    def __call__(self, values: Values) -> float:
        return self.value


@dataclass(frozen=True)
class Label:
    """Entry ``at`` of a variable."""

    name: str
    at: int

    def __call__(self, values: Values) -> np.ndarray:
        return values[self.name].reshape(len(values[self.name]), -1)[:, self.at]


@dataclass(frozen=True)
class Statistic:
    """Of the response's distribution, and so a ``function`` of all the parameters.

    One that moves in steps has a ``smooth`` form, which ``onto_steps`` turns back into it.
    """

    function: Callable[[Values], np.ndarray]
    smooth: Callable[[Values], np.ndarray] | None = None
    onto_steps: Callable[[Any], Any] = np.ceil

    def __call__(self, values: Values) -> np.ndarray:
        return self.function(values)


@dataclass(frozen=True)
class Application:
    function: np.ufunc
    arguments: Sequence[Expression]

    def __call__(self, values: Values) -> Any:
        return self.function(*(argument(values) for argument in self.arguments))


type Expression = Number | Label | Statistic | Application
type Functional = Callable[[Sequence[Any], Mapping[str, Any]], Statistic]  # from a call's literal arguments


def leaves(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Application):
        for argument in expression.arguments:
            yield from leaves(argument)
    else:
        yield expression
