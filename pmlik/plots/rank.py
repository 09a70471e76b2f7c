"""ArviZ's rank plot, on pmlik's panels."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from pmlik.inference.comparison import Comparison
from pmlik.inference.sampling.weights import convergence
from pmlik.plots.canvas import SERIES, finish, literal, panels, styled
from pmlik.plots.selection import Names, choose


@styled
def plot_rank(comparison: Comparison, var_names: Names = None) -> Figure:
    """``az.plot_rank`` of the posterior: a line for each chain, which stays near zero if the chains agree.

    Parameters
    ----------
    comparison
        From ``model.compare()``.
    var_names
        Variables or labels. By default up to 6: those with the fewest effective draws.

    Examples
    --------
    >>> figure = pmlik.plots.plot_rank(model.compare(fit=posterior, random_seed=0), "dose")
    """
    import arviz as az

    draws, index = comparison.posterior, comparison.table.index
    scores = pd.Series(1 / convergence(draws.labelled, draws.chains)[1] if var_names is None else 0, index)
    labels, note = choose(var_names, scores, 6, "those with the fewest effective draws")
    values = draws.labelled[:, index.get_indexer(labels)].reshape(draws.chains, -1, len(labels))
    # ArviZ sees only numbered panels, so it has no chance to interpret a user's names.
    coords = {"chain": range(draws.chains), "draw": range(values.shape[1]), "panel": range(len(labels))}
    data = xr.Dataset({"value": (list(coords), values)}, coords)
    figure, axes = panels(len(labels), height=1.8)
    targets = {"figure": np.array(figure, dtype=object), "plot": ("panel", np.array(axes, dtype=object))}
    collection = az.PlotCollection(
        data,
        xr.DataTree(xr.Dataset(targets, {"panel": coords["panel"]})),
        aes={"color": ["chain"], "overlay": ["chain"]},
        backend="matplotlib",
        color=list(SERIES),
    )
    visuals = {"title": False, "ecdf_lines": {"linewidth": 0.9}}
    az.plot_rank(xr.DataTree.from_dict({"posterior": data}), plot_collection=collection, visuals=visuals)
    for each, label in zip(axes, labels, strict=True):
        each.set_title(literal(label))
    return finish(figure, note)
