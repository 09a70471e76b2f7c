"""A table with notes under it, for terminals and notebooks."""

import html
import textwrap
from collections.abc import Sequence
from typing import ClassVar

import pandas as pd


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


class Summary(pd.DataFrame):
    """An ordinary data frame that prints with a title and notes."""

    _metadata: ClassVar[list[str]] = ["title", "notes"]
    title = ""
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, table: pd.DataFrame, title: str, notes: Sequence[str]) -> Summary:
        summary = cls(table)
        summary.title, summary.notes = title, notes
        return summary

    def __repr__(self) -> str:
        notes = [textwrap.fill(note, 100, initial_indent="- ", subsequent_indent="  ") for note in self.notes]
        return "\n".join([self.title, self.to_string(float_format=format_number), *notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        table = self.to_html(float_format=format_number, border=0)
        # These classes stop Jupyter from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.title)}</b>{table}<ul>{notes}</ul></div>'
        )
