"""The measures in plain words. docs/influence.md lists the rules."""

from typing import Any

import numpy as np

SHIFT_LIMIT, WEIGHT_LIMIT, CONFLICT_LIMIT = 0.1, 0.05, 0.05


def _about(count: float) -> str:
    """Two significant figures, which is all that a forecast has."""
    return f"{float(f'{count:.2g}'):,.0f}" if count >= 10 else f"{count:.2g}"


def matters(row: Any, limits: tuple[float, float] = (SHIFT_LIMIT, WEIGHT_LIMIT)) -> bool | None:
    """Whether either measure is over its limit; None if neither is defined."""
    if np.isnan(row["shift"]) and np.isnan(row["weight"]):
        return None
    return bool(abs(row["shift"]) >= limits[0] or row["weight"] >= limits[1])


def _effect(label: str, row: Any) -> str:
    parts = []
    if np.isfinite(row["weight"]):
        parts.append("decides it alone" if row["weight"] > 0.999 else f"is worth {_about(row['worth'])} observations")
    if np.isfinite(row["shift"]):
        parts.append(f"moves the estimate by {abs(row['shift']):.2f} sd")
    if not parts:
        return "the prior's influence cannot be measured."
    driver = row["driver"]
    is_other = driver and abs(row["shift"]) >= SHIFT_LIMIT and label != driver and not label.startswith(f"{driver}[")
    return f"the prior {' and '.join(parts)}{f', mostly through the prior on {driver}' if is_other else ''}."


def _outlook(row: Any, needed: Any, size: int, unit: str, limits: tuple[float, float]) -> str:
    if matters(row, limits) is None:
        return ""
    if needed is None or needed["n"] <= size:
        since = "" if needed is None else f" It stopped mattering by about {_about(needed['n'])} {unit}."
        return "It matters." if matters(row, limits) else since.strip() or "That is too little to matter."
    if np.isinf(needed["n"]):
        return f"It will not fade: {needed['reason']}."
    high = "no upper limit" if np.isinf(needed["high"]) else _about(needed["high"])
    return (
        f"It would take about {_about(needed['n'])} {unit} "
        f"(you have {size:,}; range {_about(needed['low'])} to {high}) "
        f"to get under {limits[0]:g} sd and {limits[1]:.0%} of the precision."
    )


def verdict(
    label: str,
    row: Any,
    needed: Any = None,
    size: int = 0,
    unit: str = "rows",
    limits: tuple[float, float] = (SHIFT_LIMIT, WEIGHT_LIMIT),
) -> str:
    """``row`` is the label's row of the influence table, and ``needed`` its row of the forecast."""
    p = row["conflict_p"]
    conflict = (
        f"Prior and data disagree ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})." if p < CONFLICT_LIMIT else ""
    )
    notes = f"({row['note'][0].upper()}{row['note'][1:]}.)" if row["note"] else ""
    sentences = [f"{label}: {_effect(label, row)}", _outlook(row, needed, size, unit, limits), conflict, notes]
    return " ".join(filter(None, sentences))
