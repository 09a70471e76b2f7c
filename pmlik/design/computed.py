"""The options that a formula's left side works out from other columns, as the trials of ``cbind(s, f)``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmlik.design.columns import response
from pmlik.design.matrices.encoder import Encoder
from pmlik.design.matrices.left_side import columns_of
from pmlik.errors import InputError


def _evaluated(text: str, frame: pd.DataFrame) -> pd.Series:
    encoder, matrix = Encoder(f"0 + {text}").encode(frame)
    name = next(iter(encoder.terms))
    if encoder.levels:
        raise InputError(f"On a formula's left side, {name} must be numbers or a condition, not text.")
    if len(matrix) != 1:
        raise InputError(f"On a formula's left side, {name} must be one column.")
    return pd.Series(matrix[0], frame.index, name=name)


def computed(frame: pd.DataFrame, role: str, factors: Sequence[str]) -> np.ndarray:
    """The sum of the factors. It is missing where a column is, though a comparison would be False there."""
    total = np.full(len(frame), np.nan)
    is_complete = frame[list({name for text in factors for name in columns_of(text)})].notna().all(axis=1).to_numpy()
    if is_complete.any():
        parts = (_evaluated(text, frame[is_complete]) for text in factors)
        total[is_complete] = sum(
            response.counts(part, "successes and failures") if role == "trials" else part.to_numpy() for part in parts
        )
    return total
