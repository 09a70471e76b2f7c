"""A built model's data: its checked rows, and all that follows from them without any prior."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pmlik.density.likelihood import Likelihood
from pmlik.density.marginal import Marginal
from pmlik.density.posterior import Posterior
from pmlik.density.rows.data import RowData
from pmlik.density.rows.effects import GroupEffects
from pmlik.density.rows.likelihood import RowLikelihood
from pmlik.density.rows.priors import RowPriors
from pmlik.design import partitions
from pmlik.design.design import Design
from pmlik.design.rows import Rows
from pmlik.errors import InputError, listing, warn
from pmlik.inference.maximiser import Maximiser
from pmlik.parameters import Variable
from pmlik.pickling import CachesStayBehind
from pmlik.priors.prior import FLAT


@dataclass(frozen=True, eq=False)
class Data(CachesStayBehind):
    """The ``frame`` that the rows came from, and the account of how many were ``given`` and ``dropped``."""

    frame: Any
    rows: RowData
    given: int
    dropped: Mapping[str, int]

    @classmethod
    def read(cls, design: Design, frame: Any) -> "Data":
        rows: Rows
        if partitions.is_dask(frame):
            design = design if design.learnt else partitions.learn(design, frame)
            rows = found = partitions.PartitionedRows(design, frame)
            given, dropped, count = found.given, found.dropped, len(found)
        else:
            design, table, kept, dropped = design.read(frame)
            rows, given, count = Rows(table), len(frame), int(kept.sum())
            frame = frame if count == given else frame[kept]
        if not count:
            raise InputError(f"The data has no usable rows{f' ({_reasons(dropped)})' if dropped else ''}.")
        data = cls(frame, RowData(design, rows), given, dropped)
        if any(reason.startswith("missing") for reason in dropped):
            warn(data.omission)
        return data

    @property
    def design(self) -> Design:
        return self.rows.design

    @property
    def variables(self) -> list[Variable]:
        """Those of a posterior: the parameters as they are reported, and the group effects."""
        return [*self.design.family.reported(self.design.layout.variables), *self.likelihood.derived]

    @property
    def omission(self) -> str:
        left_out = self.given - len(self.rows.rows)
        return f"Dropped {left_out:,} of {self.given:,} rows ({_reasons(self.dropped)})." if left_out else ""

    @cached_property
    def given_effects(self) -> RowLikelihood:
        """The likelihood given any group effects."""
        return RowLikelihood(self.rows)

    @cached_property
    def likelihood(self) -> Likelihood:
        joint = self.given_effects
        return Marginal(joint, GroupEffects(joint)) if self.design.groups else joint

    @cached_property
    def mle(self) -> Maximiser:
        flat = RowPriors(self.design.layout, dict.fromkeys(self.design.layout.index, FLAT))
        return Maximiser("MLE", Posterior.of(self.likelihood, flat))


def _reasons(dropped: Mapping[str, int]) -> str:
    return listing(f"{reason}: {count:,}" for reason, count in Counter(dropped).most_common())
