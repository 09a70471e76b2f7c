"""The measures in plain words. docs/influence.md lists the rules."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlik.errors import listing

CONFLICT_LIMIT = 0.05
_DECIDES_ALONE = 0.999  # a weight
_NOTHING = 1e-9
_LEAST_WIDTH_LIMIT = 0.1


class Limits(NamedTuple):
    shift: float = 0.1
    weight: float = 0.05

    @property
    def width(self) -> float:
        """Looser than the weight's limit implies for a Gaussian prior, as it is there for those with no weight."""
        return max(_LEAST_WIDTH_LIMIT, 2 * self.weight)

    def excess(self, shift: Any, weight: Any, width: Any) -> Any:
        """The largest measure as a multiple of its limit. Under 1, it needs a shift and a width; else it is NaN."""
        largest = np.fmax(np.fmax(np.abs(shift) / self.shift, weight / self.weight), np.abs(width - 1) / self.width)
        return np.where((largest < 1) & np.isnan(shift + width), np.nan, largest)

    def excess_of(self, measures: Any) -> Any:
        """Of a row or a table. One stored in format 1 has no width."""
        return self.excess(measures["shift"], measures["weight"], measures.get("width", np.nan))


LIMITS = Limits()


def matters(row: Any, limits: Limits = LIMITS) -> bool | None:
    """None where it could not be determined."""
    excess = limits.excess_of(row)
    return None if np.isnan(excess) else bool(excess >= 1)


def _about(count: float) -> str:
    """Two significant figures, which is all that a forecast has."""
    return f"{float(f'{count:.2g}'):,.0f}" if count >= 10 else f"{count:.2g}"


def _is_own(label: str, prior: str) -> bool:
    return label == prior or label.startswith(f"{prior}[")


def _worth(label: str, row: Any) -> str:
    if row["weight"] > _DECIDES_ALONE:
        return "decides it alone"
    worth = f"is worth {_about(row['worth'])} {row.get('unit', 'observations')} like those in hand"
    if not row.get("supplier"):
        return worth
    source = "its own" if _is_own(label, row["supplier"]) else f"that on {row['supplier']}"
    return f"{worth} (all priors together, mostly {source})"


def _effect(label: str, row: Any, limits: Limits) -> str:
    shift, width, parts = abs(row["shift"]), row.get("width", np.nan), []
    if max(shift, row["weight"], abs(width - 1)) < _NOTHING and np.isfinite(row["weight"] + width):
        return "the prior makes no difference."
    if row["weight"] >= _NOTHING:
        parts.append(_worth(label, row))
    matters_by_weight_alone = limits.weight <= row["weight"] <= _DECIDES_ALONE and not shift >= limits.shift
    if matters_by_weight_alone:
        parts.append(f"supplies {row['weight']:.0%} of the precision")
    if np.isfinite(shift):
        is_by_another = row["driver"] and shift >= limits.shift and not _is_own(label, row["driver"])
        source = f" (mostly through the prior on {row['driver']})" if is_by_another else ""
        parts.append(f"moves the estimate by {shift:.2f} sd{source}")
    if abs(width - 1) >= limits.width:
        parts.append(f"makes its interval {width:.2g} times as wide")
    if not parts:
        return "the prior's effect could not be measured."
    return f"the prior {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}."


def _outlook(needed: Any, size: int, unit: str, limits: Limits) -> str:
    """For a prior that matters."""
    if np.isnan(needed["n"]):
        return f"There is no forecast of when it would fade: {needed['reason']}."
    if np.isinf(needed["low"]):
        return f"It will not fade: {needed['reason']}."
    aim = f"to get under {limits.shift:g} sd and {limits.weight:.0%} of the precision"
    if np.isinf(needed["n"]):
        return f"It may never fade: {needed['reason']}. At best it would take {_about(needed['low'])} {unit} {aim}."
    high = "no upper limit" if np.isinf(needed["high"]) else _about(needed["high"])
    span = f"you have {size:,}; range {_about(needed['low'])} to {high}"
    return f"It would take about {_about(needed['n'])} {unit} ({span}) {aim}."


def _judgement(row: Any, needed: Any, size: int, unit: str, limits: Limits) -> str:
    outcome = matters(row, limits)
    if outcome is None:
        return "Whether it matters could not be determined."
    if outcome:
        return "It matters." if needed is None else f"It matters. {_outlook(needed, size, unit, limits)}"
    return (
        "That is too little to matter."
        if needed is None
        else f"It does not matter from about {_about(needed['n'])} {unit} on."
    )


def _note_of(row: Any) -> str:
    return f"({row['note'][0].upper()}{row['note'][1:]}.)" if row["note"] else ""


def verdict(
    label: str, row: Any, needed: Any = None, size: int = 0, unit: str = "rows", limits: Limits = LIMITS
) -> str:
    """``row`` is the label's row of the influence table, and ``needed`` its row of the forecast."""
    p = row["conflict_p"]
    conflict = (
        f"Prior and data disagree ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})." if p < CONFLICT_LIMIT else ""
    )
    sentences = [
        f"{label}: {_effect(label, row, limits)}",
        _judgement(row, needed, size, unit, limits),
        conflict,
        _note_of(row),
    ]
    return " ".join(filter(None, sentences))


def without_note(sentence: str, row: Any) -> str:
    return sentence.removesuffix(_note_of(row)).rstrip()


def shared_notes(table: pd.DataFrame) -> list[str]:
    """Each reason in an influence table once, with the labels that it holds for."""
    reasons = table["note"].str.split("; ").explode()
    return [f"{listing(rows.index, 5)}: {why}." for why, rows in reasons.groupby(reasons, sort=False) if why]


def with_notes_once(verdicts: pd.Series, table: pd.DataFrame) -> list[str]:
    return [*(without_note(text, table.loc[label]) for label, text in verdicts.items()), *shared_notes(table)]
