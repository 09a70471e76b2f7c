"""Where a prior with several parts, heavy tails or an infinite density may hold a mode against the data."""

from collections.abc import Iterator

import numpy as np

from pmlik.density.posterior import Posterior


def prior_peaks(posterior: Posterior) -> Iterator[tuple[int, float]]:
    """Each coordinate whose prior is not log-concave, with each of that prior's peaks."""
    space = posterior.space
    for variable in space.variables:
        term, domain = posterior.top_level.get(variable.name), space.domain_of(variable)
        if term is None or term.prior is None or term.default or term.prior.joint or variable.domain.joint:
            continue
        natural, pieces = space.natural(space.start[None]), term.prior.pieces
        for prior, index in zip(pieces, space.index[variable.name].reshape(len(pieces), -1), strict=True):
            for peak in () if prior.default or prior.parents or prior.is_log_concave(domain) else prior.peaks:
                with np.errstate(all="ignore"):
                    point = space.unconstrain(natural | {variable.name: np.full((1, *variable.shape), peak)})[0]
                yield from ((int(at), point[at]) for at in index if np.isfinite(point[at]))
