"""A model's named quantities."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlik.language.expressions import Expression, Functional, Label, Statistic, leaves
from pmlik.language.parsing import Reader
from pmlik.parameters import Values, Variable


@dataclass(frozen=True)
class Definitions:
    """Named quantities, each of which may use those before it."""

    expressions: Sequence[tuple[str, Expression]] = ()

    @classmethod
    def parse(
        cls, texts: Mapping[str, str], variables: Sequence[Variable], functionals: Mapping[str, Functional]
    ) -> Definitions:
        found = cls()
        for name, text in texts.items():
            reader = Reader.of(text, [*variables, *found.variables], functionals)
            found = cls([*found.expressions, (name, reader.quantity())])
        return found

    @property
    def variables(self) -> list[Variable]:
        return [Variable(name) for name, _ in self.expressions]

    def all_leaves(self, expression: Expression) -> Iterator[Expression]:
        """Its own, and those of each quantity that it uses."""
        known, pending = dict(self.expressions), [expression]
        for each in pending:
            for leaf in leaves(each):
                yield leaf
                pending += [known.pop(leaf.name)] if isinstance(leaf, Label) and leaf.name in known else []

    def needed_by(self, expressions: Sequence[Expression]) -> Definitions:
        used = {leaf.name for each in expressions for leaf in self.all_leaves(each) if isinstance(leaf, Label)}
        return Definitions([pair for pair in self.expressions if pair[0] in used])

    def without(self, names: Collection[str]) -> Definitions:
        """Less those that use any of the variables."""

        def uses_one(expression: Expression) -> bool:
            return any(isinstance(leaf, Label) and leaf.name in names for leaf in self.all_leaves(expression))

        return Definitions([pair for pair in self.expressions if not uses_one(pair[1])]) if names else self

    @cached_property
    def stepped(self) -> list[str]:
        """Those that use a quantile of whole numbers, and so have no slope."""
        return [
            name
            for name, expression in self.expressions
            if any(isinstance(leaf, Statistic) and leaf.smooth for leaf in self.all_leaves(expression))
        ]

    @np.errstate(all="ignore")
    def evaluate(self, values: Values, count: int) -> Values:
        """At a batch of so many. A quantity is NaN where it is not defined."""
        known = dict(values)
        for name, expression in self.expressions:
            known[name] = np.zeros(count) + expression(known)
        return {name: known[name] for name, _ in self.expressions}
