"""Each label's posterior under several named priors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pmlik.claims.chances import INTERVAL
from pmlik.claims.robustness import STATED
from pmlik.density.posterior import Posterior
from pmlik.errors import FitError
from pmlik.inference.intervals.central import tails
from pmlik.inference.sampling.choice import modes_if_any, sample
from pmlik.inference.sampling.draws import Draws
from pmlik.inference.sampling.job import Job
from pmlik.inference.summary import Summary


def _table(draws: Draws) -> pd.DataFrame:
    low, high = np.quantile(draws.labelled, tails(INTERVAL), axis=0)
    return pd.DataFrame({"mean": draws.labelled.mean(axis=0), "low": low, "high": high}, draws.labels)


@np.errstate(invalid="ignore")
def side_by_side(stated: Draws, named: Mapping[str, Posterior], job: Job) -> Summary:
    tables, notes = {STATED: _table(stated)}, [f"low and high are the central {INTERVAL:.0%} interval."]
    for name, posterior in named.items():
        try:
            draws = sample(posterior, modes_if_any(posterior), job)
        except FitError as failure:
            tables[name] = np.nan * tables[STATED]
            notes.append(f"There is no posterior under the {name} prior: {failure}")
            continue
        tables[name] = _table(draws)
        notes += [f"Under the {name} prior: {problem}" for problem in draws.problems]
    return Summary.of(pd.concat(tables, axis=1), "The posterior under each prior", notes)
