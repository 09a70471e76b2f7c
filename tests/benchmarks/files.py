"""Reading a clean CSV file, with all of pmlik's checks, beside pandas with none."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pmlik.design.files import read_table
from tests.benchmarks.timing import against

ROWS = 1_000_000


def _tables():
    """Each with the options that write it."""
    rng = np.random.default_rng(0)
    floats = pd.DataFrame(rng.normal(size=(ROWS, 10))).add_prefix("x")
    mixed = floats.iloc[:, :4].assign(k=rng.poisson(5, ROWS), g=rng.choice(["Zürich", "Bern", "St. Gallen"], ROWS))
    yield "10 columns of floats", floats, {}
    yield "4 of floats, a count and a factor", mixed, {}
    yield "the same, 5% missing", mixed.astype({"k": "Int64"}).mask(rng.random(mixed.shape) < 0.05), {}
    yield "the same, with `;` and decimal commas", mixed, {"sep": ";", "decimal": ","}
    yield "the same, with Windows line ends", mixed, {"lineterminator": "\r\n"}
    yield "the same, with quotes and row names", mixed, {"quoting": csv.QUOTE_NONNUMERIC, "index": True}


def files():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        for name, table, options in _tables():
            table.to_csv(path, **{"index": False} | options)
            dialect = {key: options[key] for key in ("sep", "decimal") if key in options}
            peers = {"`pandas.read_csv`": partial(pd.read_csv, path, **dialect)}
            yield against(f"CSV of {ROWS:,} rows: {name}", partial(read_table, path), peers)


SECTIONS = (files,)
