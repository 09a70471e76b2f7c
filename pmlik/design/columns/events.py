"""The two numeric codings of events that R's Surv reads: 0 and 1, or 1 for censored and 2 for observed."""

import pandas as pd

from pmlik.design.columns import frames


def censored_code(column: pd.Series) -> int:
    """Only a 2 shows the second coding."""
    return int(not frames.is_text(column) and frames.numbers(column).max() == 2)


def as_zeros_and_ones(column: pd.Series, censored: int) -> pd.Series:
    if not censored:
        return column
    codes = frames.numbers(column)
    rule = "with a 2 among the events, 1 is censored and 2 is observed. Otherwise give a condition, as in status == 2"
    frames.refuse(column, (codes != 1) & (codes != 2), rule)
    return pd.Series(codes - 1, column.index, name=column.name)
