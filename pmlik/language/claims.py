"""A claim, such as ``odds < 1`` or ``0.8 < ratio < 1.25``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pmlik.language.definitions import Definitions
from pmlik.language.expressions import Expression, Functional, Label, Number, Statistic, leaves
from pmlik.language.parsing import Reader
from pmlik.parameters import Values, Variable


class Outcomes(NamedTuple):
    """At each of a batch: whether it ``is_true``, its ``quantity``, and over each comparison by how much it is."""

    is_true: np.ndarray
    quantity: np.ndarray
    margins: np.ndarray


@dataclass(frozen=True)
class Claim:
    """Each of the ``sides`` is compared with the next. The ``definitions`` are the quantities that they use.

    Its quantity is the side that is not a number, or the middle one of three, or else the first less the second.
    """

    text: str
    sides: Sequence[Expression]
    side_texts: Sequence[str]
    comparisons: Sequence[np.ufunc]
    definitions: Definitions

    @classmethod
    def parse(
        cls, text: str, variables: Sequence[Variable], definitions: Definitions, functionals: Mapping[str, Functional]
    ) -> Self:
        reader = Reader.of(text, [*variables, *definitions.variables], functionals)
        sides, texts, comparisons = reader.comparison()
        return cls(reader.text, sides, texts, comparisons, definitions.needed_by(sides))

    @property
    def _subjects(self) -> list[int]:
        varying = [at for at, side in enumerate(self.sides) if not all(isinstance(x, Number) for x in leaves(side))]
        return [1] if len(self.sides) > 2 and 1 in varying else varying

    @property
    def quantity_text(self) -> str:
        first, *others = (self.side_texts[at] for at in self._subjects)
        return " - ".join([first, *(f"({each})" if set(each) & set("+-") else each for each in others)])

    @property
    def _leaves(self) -> list[Expression]:
        return [leaf for side in self.sides for leaf in self.definitions.all_leaves(side)]

    @property
    def names(self) -> set[str]:
        """The variables whose labels it uses, directly or through quantities."""
        quantities = {name for name, _ in self.definitions.expressions}
        return {leaf.name for leaf in self._leaves if isinstance(leaf, Label)} - quantities

    @property
    def uses_statistics(self) -> bool:
        return any(isinstance(leaf, Statistic) for leaf in self._leaves)

    @np.errstate(all="ignore")
    def at(self, values: Values, count: int) -> Outcomes:
        values = values | self.definitions.evaluate(values, count)
        sides = [np.zeros(count) + side(values) for side in self.sides]
        pairs = list(zip(self.comparisons, sides, sides[1:], strict=False))
        first, *others = (sides[at] for at in self._subjects)
        return Outcomes(
            np.all([compare(left, right) for compare, left, right in pairs], axis=0),
            first - sum(others),
            np.column_stack([left - right if compare(1, 0) else right - left for compare, left, right in pairs]),
        )
