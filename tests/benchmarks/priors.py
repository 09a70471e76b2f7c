"""Priors that have a program of their own: the learnt ridge, and Firth's estimate."""

import numpy as np
import pandas as pd
from scipy import special

import pmlik
from tests.benchmarks.timing import against


def _rows(n, p):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, p))
    eta = x @ rng.normal(0, 0.3, p)
    frame = pd.DataFrame(x).add_prefix("x")
    return x, frame.assign(y=eta + rng.normal(size=n), hit=rng.random(n) < special.expit(eta)), " + ".join(frame)


def learnt_ridge():
    from sklearn.linear_model import BayesianRidge

    for n, p in ((100_000, 100), (1000, 20)):
        x, frame, terms = _rows(n, p)
        priors = dict.fromkeys(terms.split(" + "), "Normal(0, tau)") | {"tau": "HalfNormal(10)"}

        def ours(frame=frame, terms=terms, priors=priors):
            return pmlik.regression(f"y ~ {terms}", frame, priors=priors).find_MAP().se

        peers = {"scikit-learn": lambda x=x, y=frame["y"]: BayesianRidge().fit(x, y)}
        yield against(f"learnt ridge's MAP, {n:,} × {p}", ours, peers)


def firth():
    from firthmodels import FirthLogisticRegression

    for n, p in ((10_000, 10), (200, 5), (100_000, 20)):
        x, frame, terms = _rows(n, p)

        def ours(frame=frame, terms=terms):
            return pmlik.regression(f"hit ~ {terms}", frame, "bernoulli", priors="jeffreys").find_MAP().se

        peers = {
            f"firthmodels ({backend})": lambda x=x, y=frame["hit"], on=backend: FirthLogisticRegression(on).fit(x, y)
            for backend in ("numba", "numpy")
        }
        yield against(f"Firth's estimate, {n:,} × {p}", ours, peers)


SECTIONS = [learnt_ridge, firth]
