"""What a report holds, apart from how it is computed or shown. The template has a macro for each block."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pmlik.claims.robustness import Robustness
from pmlik.inference.comparison import Comparison
from pmlik.inference.summary import Summary, format_number
from pmlik.influence.washout import Washout


def cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return "–"
    value += 0.0  # a rounded -0 would print with its sign
    text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e4 else format_number(value)
    return text.replace("inf", "∞").replace("-", "−")


def rounded(table: pd.DataFrame, columns: Sequence[str], figures: int) -> pd.DataFrame:
    """More significant figures than a column has would only be noise to read past."""
    return table.assign(**{name: table[name].map(lambda v: float(f"{v:.{figures}g}")) for name in columns})


@dataclass(frozen=True)
class Headline:
    text: str
    detail: str
    is_good: bool


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Notes:
    lines: Sequence[str]


@dataclass(frozen=True)
class Skipped:
    """A part that does not apply to this model."""

    what: str
    why: str


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    figure: Figure
    description: str


@dataclass(frozen=True)
class Gallery:
    """Figures of one panel each, so that they can sit side by side on paper and stack on a phone."""

    items: Sequence[Picture | Skipped]


type Block = Headline | Heading | Text | Code | Notes | Skipped | Table | Gallery


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Verdict:
    """``matters`` is None where the prior's influence could not be determined."""

    label: str
    text: str
    matters: bool | None
    conflict: bool


@dataclass(frozen=True)
class Answer:
    """The reply to "did your prior drive this?", and the verdicts behind it, most affected first.

    ``misfit`` comes before it all, where the model is so wrong that the reply hardly matters.
    """

    headline: str
    matters: bool | None
    remarks: Sequence[str]
    verdicts: Sequence[Verdict]
    misfit: str | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """The contents of a report, and the results that they came from.

    Attributes
    ----------
    comparison : Comparison
    washout : Washout or None
        None if it was skipped or does not apply.
    influence : pandas.DataFrame or None
        The influence table, which is there even without a washout; None if it cannot be measured.
    robustness : Robustness or None
        The answer to the claim, if there is one.
    side_by_side : pandas.DataFrame or None
        The posterior under each of the named priors, if there are any.
    warnings : list of str
        The `PmlikWarning` messages raised on the way.

    Examples
    --------
    >>> report = pmlik.report.write_report(model, "counts.html")  # doctest: +SKIP
    >>> report.washout.plot()  # doctest: +SKIP
    """

    title: str
    subtitle: str
    opening: Sequence[Section]
    answer: Answer
    sections: Sequence[Section]
    comparison: Comparison
    washout: Washout | None
    influence: pd.DataFrame | None
    robustness: Robustness | None
    side_by_side: Summary | None
    warnings: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"Report({self.title!r}: {self.answer.headline})"
