"""The multivariate normal: fitted by its sds and correlations, and reported by its covariance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmlik.algebra.matrices import correlation_matrix, pair_positions
from pmlik.domains import Correlations
from pmlik.families.family import Family
from pmlik.families.sample import Sample
from pmlik.parameters import Values, Variable


def pair_labels(names: Sequence[Any]) -> list[str]:
    return [f"{earlier}, {name}" for at, name in enumerate(names) for earlier in names[:at]]


def covariance(sd: Any, corr: Any) -> Any:
    """The PyTensor covariance matrix of sds and pairwise correlations."""
    entries = pt.concatenate([corr, pt.ones_like(corr[..., :1])], axis=-1)
    return sd[..., :, None] * sd[..., None, :] * entries[..., pair_positions(corr.type.shape[-1])]


def _split(cov: np.ndarray) -> Values:
    sd = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
    rows, columns = np.tril_indices(cov.shape[-1], -1)
    return {"sd": sd, "corr": cov[..., rows, columns] / (sd[..., rows] * sd[..., columns])}


class _ByCovariance(Family):
    def reported(self, variables: Sequence[Variable]) -> list[Variable]:
        if not {"sd", "corr"} <= {variable.name for variable in variables}:
            return list(variables)
        coords = next(variable.coords for variable in variables if variable.name == "sd")
        cov = Variable("cov", {**coords, "other_column": coords["column"]})
        return [cov if v.name == "sd" else v for v in variables if v.name != "corr"]

    def report(self, values: Values) -> Values:
        if not {"sd", "corr"} <= values.keys():
            return values
        sd = values["sd"]
        cov = sd[..., :, None] * sd[..., None, :] * correlation_matrix(values["corr"])
        return {name: value for name, value in values.items() if name not in ("sd", "corr")} | {"cov": cov}

    def unreport(self, values: Values) -> Values:
        if "cov" not in values:
            return values
        return {name: value for name, value in values.items() if name != "cov"} | _split(values["cov"])


def _start(sample: Sample) -> dict[str, Any]:
    scores = (sample.y - sample.mean[:, None]) / sample.sd[:, None]
    moments = (scores * sample.weight) @ scores.T / sample.weight.sum()
    return {"mu": sample.mean, "sd": sample.sd, "corr": 0.999 * moments[np.tril_indices(len(moments), -1)]}


def _coords(columns: Sequence[Any]) -> dict[str, Any]:
    along = {"column": range(len(columns))}
    return {"mu": along, "sd": along, "corr": {"pair": pair_labels(along["column"])}}


mv_normal = _ByCovariance(
    "mv_normal",
    {"mu": "real", "sd": "scale", "corr": Correlations()},
    lambda mu, sd, corr: pm.MvNormal.dist(mu, cov=covariance(sd, corr)),
    mean=lambda mu, sd, corr: mu,
    start=_start,
    coords=_coords,
    multivariate=True,
    shape="unimodal",
    quadratic=True,
)

FAMILIES = (mv_normal,)
