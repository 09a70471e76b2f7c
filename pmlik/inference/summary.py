"""A table with notes under it, for terminals and notebooks."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from typing import ClassVar

import pandas as pd

_WIDTH, _TABLE_WIDTH = 100, 120  # a wider table goes on underneath


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _bullets(sentences: Iterable[str]) -> list[str]:
    return [textwrap.fill(each, _WIDTH, initial_indent="- ", subsequent_indent="  ") for each in sentences]


def _html_list(sentences: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{html.escape(each)}</li>' for each in sentences)}</ul>"


def _not_mathematics(markup: str) -> str:
    """These classes stop Jupyter from reading dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


class Sentences(pd.Series):
    """An ordinary Series of text that prints each entry whole."""

    def __repr__(self) -> str:
        return "\n".join(_bullets(map(str, self)))

    def _repr_html_(self) -> str:
        return _not_mathematics(_html_list(map(str, self)))


class Summary(pd.DataFrame):
    """An ordinary data frame that prints whole, with a title and notes. A ``note`` column prints among the notes."""

    _metadata: ClassVar[list[str]] = ["title", "notes"]
    title = ""
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, title: str, notes: Sequence[str]) -> Summary:
        summary = cls(table)
        summary.title, summary.notes = title, notes
        return summary

    @property
    def all_notes(self) -> list[str]:
        """Each row's own, and then the table's."""
        own = self["note"].dropna().items() if "note" in self.columns else ()
        return [*(f"{label}: {note}" for label, note in own if note), *self.notes]

    @property
    def _printed(self) -> pd.DataFrame:
        return self.loc[:, [name != "note" for name in self.columns]]

    def __repr__(self) -> str:
        table = self._printed.to_string(float_format=format_number, line_width=_TABLE_WIDTH)
        return "\n".join([self.title, table, *_bullets(self.all_notes)])

    def _repr_html_(self) -> str:
        table = self._printed.to_html(float_format=format_number, border=0)
        return _not_mathematics(f"<b>{html.escape(self.title)}</b>{table}{_html_list(self.all_notes)}")
