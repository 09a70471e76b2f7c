"""Graphs of one point as functions of a batch: on NumPy where that gives PyTensor's values, or else by PyTensor."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan

from pmlik.density.graph.execution import Batched
from pmlik.density.graph.lifting import Lifted, Rows, lifted
from pmlik.density.graph.templates import Template

_SAME = 1e-6  # relative, or absolute under 1
_UNDERFLOW = -700  # a log density under this may be -inf in PyTensor's form, and finite in a stable one
_CHECKED_ENTRIES = 300_000  # with more, the rows give variety enough, and fewer points are checked
_MOST_KEPT = 64  # templates, where each new data set brings another


class Templates:
    """What has been built from graphs, by their keys."""

    def __init__(self) -> None:
        self._built: dict[Hashable, Any] = {}

    def kept[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Built on first use. Past `_MOST_KEPT`, the least recently used are dropped."""
        found = self._built.pop(key, None)
        self._built[key] = found = build() if found is None else found
        for oldest in list(self._built)[:-_MOST_KEPT]:
            self._built.pop(oldest, None)
        return found


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    is_lost = np.isnan(theirs) | ((theirs == -np.inf) & (ours < _UNDERFLOW))
    return bool((np.isclose(ours, theirs, _SAME, _SAME) | is_lost).all())


class Bound(NamedTuple):
    """A template with its data. ``checked`` are some of its inputs, and ``values`` what it gave for them."""

    template: Template
    data: Sequence[np.ndarray]
    checked: Sequence[np.ndarray] = ()
    values: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class Compiler:
    """For graphs of one ``point``, which are checked at the ``probes``.

    Arrays over the ``rows`` are data. Graphs that differ only in those share a template.
    """

    point: Any
    probes: np.ndarray
    rows: Rows = field(default_factory=Rows)
    templates: Templates = field(default_factory=Templates)

    def _on_numpy(self, graph: Lifted, key: Hashable, data: Sequence[np.ndarray]) -> Bound | None:
        if any(isinstance(node.op, Scan) for node in toposort(graph.outputs)):  # it would loop over every point
            return None
        probes = self.probes[: max(_CHECKED_ENTRIES // max((each.size for each in data), default=1), 1)]
        ones = [np.ones(each.type.shape) for each in graph.inputs[1:]]
        try:
            template = self.templates.kept((Template.on_numpy, key), lambda: Template.on_numpy(graph))
            assert template.reference
            with np.errstate(all="ignore"):
                theirs = zip(*(template.reference(probe, *ones, *data) for probe in probes), strict=True)
                ours = template.values(probes, *ones, *data)
                are_equal = all(map(_agree, ours, map(np.array, theirs), strict=True))
        except Exception:  # an operation that cannot be batched or run alone may raise anything
            return None
        return Bound(template, data, [probes, *ones], ours) if are_equal else None

    def bound(self, outputs: Sequence[Any], others: Sequence[Any] = ()) -> Bound:
        graph, data = lifted([self.point, *others], outputs, self.rows)
        key = graph.key
        return self._on_numpy(graph, key, data) or Bound(
            self.templates.kept((Template, key), lambda: Template(graph)), data
        )

    def batched(self, outputs: Sequence[Any]) -> Batched:
        template, data, *_ = self.bound(outputs)
        return lambda points: template.values(points, *data)
