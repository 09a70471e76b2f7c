"""Comparing models of the same observations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmlik.builders import iid
from pmlik.errors import FitError, InputError, listing, warn
from pmlik.families import Family, find_family
from pmlik.inference.evidence import require_stated_priors
from pmlik.inference.summary import Summary
from pmlik.model import Model, Seed, generator
from pmlik.parallel import run_all

_OF_THE_MLE = ("log_likelihood", "n_params", "aic", "bic")
_RATIOS = ("bayes_factor", "probability")
# Of a likelihood-ratio statistic: how far below 0 the optimisers' error may take it, and what counts as 0.
_OPTIMISER_ERROR, _NO_GAIN = 1e-4, 1e-6


class Ranking(Summary):
    """It prints to two decimal places, as it is the differences between rows that matter."""

    @property
    def _printed(self) -> pd.DataFrame:
        shown = super()._printed.map(lambda value: f"{value:.2f}".removesuffix(".00").replace("nan", "NaN"))
        return shown.assign(**{name: self[name].map("{:.3g}".format) for name in _RATIOS if name in self})


def _check_comparable(models: Mapping[str, Model]) -> None:
    """Likelihoods compare only as densities, or as masses, of the very same values."""
    (first, reference), *others = ((name, model.source.observations()) for name, model in models.items())
    for name, found in others:
        if found.shape != reference.shape or not np.allclose(found.values, reference.values, rtol=1e-12, atol=0):
            raise InputError(
                f"{first} and {name} have different observed values ({len(reference):,} and {len(found):,} distinct "
                "ones), so their likelihoods cannot be compared. Use the same rows, units and transform in both."
            )
        if found.index.name != reference.index.name:
            raise InputError(
                f"{first} is a {reference.index.name} and {name} is a {found.index.name}; the two cannot be compared."
            )


def _score(model: Model, loo: bool, evidence: bool, rng: np.random.Generator) -> dict[str, Any]:
    try:
        fit = model.source.mle.find()
        row: dict[str, Any] = {
            "log_likelihood": fit.log_likelihood,
            "n_params": fit.n_params,
            "aic": fit.aic,
            "bic": fit.bic,
        }
        row["note"] = " ".join(filter(None, [fit.integration, *fit.warnings]))
    except FitError as failure:
        row = {"note": str(failure)}
    if loo:
        import arviz as az

        found = az.loo(model.sample(random_seed=rng, log_likelihood=True, progressbar=False), pointwise=True)
        row |= {"elpd_loo": found.elpd, "elpd_se": found.se, "p_loo": found.p, "pareto_k": float(found.pareto_k.max())}
    if evidence:
        marginal = model.evidence(rng, progressbar=False)
        row |= {"log_evidence": marginal.log, "evidence_mcse": marginal.mcse}
    return row


def _with_bayes_factors(table: pd.DataFrame) -> pd.DataFrame:
    """Each against the best model, and the probabilities if all are as likely beforehand."""
    logs = table["log_evidence"]
    return table.assign(bayes_factor=np.exp(logs - logs.max()), probability=special.softmax(logs.to_numpy()))


def _require_stated_priors(models: Mapping[str, Model]) -> None:
    for name, model in models.items():
        try:
            require_stated_priors(model.source.posterior)
        except InputError as error:
            raise InputError(f"In the model {name!r}: {error}") from None


def rank(
    models: Any,
    families: Iterable[Any] | None = None,
    *,
    loo: bool = False,
    evidence: bool = False,
    random_seed: Seed = None,
    executor: Any = None,
    **options: Any,
) -> Summary:
    """Models of the same observations, best first by AIC, or by ArviZ's LOO or the evidence if that is asked for.

    A model with no MLE comes last, with the reason as its ``note``.

    Parameters
    ----------
    models
        A dict of named models; or, with ``families``, one sample.
    families
        Those to fit to the sample.
    loo
        Sample each posterior, and add its leave-one-out score.
    evidence
        Add each model's `Model.evidence`, its Bayes factor against the best, and its posterior probability.
    random_seed
        For ``loo`` and ``evidence``.
    executor
        Anything with ``submit``, such as a Dask client, to run the fits on.
    options
        With ``families``, those of `iid`.

    Examples
    --------
    >>> pmlik.rank(rows["count"], ["poisson", "negative_binomial"])
    Best first, by AIC
                      log_likelihood n_params    aic    bic delta_aic delta_bic
    negative_binomial         -20.51        2  45.02  45.18         0         0
    poisson                   -22.72        1  47.44  47.52      2.42      2.34
    """
    if families is not None:
        families = [families] if isinstance(families, str | Family) else families
        models = {find_family(family).name: iid(models, family, **options) for family in families}
    elif options:
        raise InputError(f"{listing(options)} applies only to one sample under a list of families.")
    if not isinstance(models, Mapping) or not models or not all(isinstance(m, Model) for m in models.values()):
        raise InputError("rank takes a dict of named models, or a sample and a list of families.")
    _check_comparable(models)
    if evidence:
        _require_stated_priors(models)
    seeds = generator(random_seed).spawn(len(models))
    tasks = [(model, loo, evidence, seed) for model, seed in zip(models.values(), seeds, strict=True)]
    table = pd.DataFrame(list(run_all(_score, tasks, executor)), list(models))
    if "aic" not in table and not (loo or evidence):
        raise FitError(f"None of the models has an MLE. {table['note'].iloc[0]}")
    table = table.reindex(columns=list(dict.fromkeys([*_OF_THE_MLE, *table.columns])))
    if len(failed := table.index[table["aic"].isna()]):
        warn(f"No MLE was found for {listing(failed)}; the table's note says why.")
    table = table.assign(delta_aic=table["aic"] - table["aic"].min(), delta_bic=table["bic"] - table["bic"].min())
    table = _with_bayes_factors(table) if evidence else table
    criterion = "log_evidence" if evidence else "elpd_loo" if loo else "aic"
    table = table.sort_values(criterion, ascending=criterion == "aic")
    title = f"Best first, by {'the evidence' if evidence else 'LOO' if loo else 'AIC'}"
    return Ranking.of(table[[*table.columns.drop("note"), "note"]], title, [])


@dataclass(frozen=True, repr=False)
class LikelihoodRatioTest:
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic, df, p_value
        Twice the gain in log-likelihood, the number of parameters added, and the p-value.
    on_boundary
        The parameters that the null puts on the edge of their domain.
    note
        The distribution that the p-value is from.

    Examples
    --------
    >>> null, wider = (pmlik.iid(rows["count"], family) for family in ("poisson", "negative_binomial"))
    >>> pmlik.likelihood_ratio_test(null, wider).on_boundary
    ('alpha',)
    """

    statistic: float
    df: int
    p_value: float
    on_boundary: tuple[str, ...]
    note: str

    def __repr__(self) -> str:
        return f"Likelihood-ratio statistic {self.statistic:.4g}, p = {self.p_value:.3g}. {self.note}"


def likelihood_ratio_test(null: Model, alternative: Model) -> LikelihoodRatioTest:
    """Test a model against a larger one that contains it.

    Where the null is on the boundary in one parameter, the p-value is from Self and Liang's equal
    mixture of chi-squares. With several, it is the plain one, which is conservative.

    Parameters
    ----------
    null, alternative
        The smaller model and the larger, of the same observations.

    Examples
    --------
    >>> pmlik.likelihood_ratio_test(pmlik.regression("count ~ 1", rows, "poisson"), model)
    Likelihood-ratio statistic 17.87, p = 2.36e-05. Chi-square with 1 degree of freedom.
    """
    if not isinstance(null, Model) or not isinstance(alternative, Model):
        raise InputError("likelihood_ratio_test takes two models, the smaller first.")
    _check_comparable({"The null": null, "the alternative": alternative})
    edges = alternative.source.edges_of(null.source)
    small, large = (model.source.mle.find() for model in (null, alternative))
    statistic, df = 2 * (large.log_likelihood - small.log_likelihood), large.n_params - small.n_params
    if df < 1 or statistic < -_OPTIMISER_ERROR:
        raise InputError("The models are not nested: the second must have more parameters, and fit at least as well.")
    statistic = statistic if statistic > _NO_GAIN else 0.0
    p_value, note = special.chdtrc(df, statistic), f"Chi-square with {df} degree{'s' * (df > 1)} of freedom."
    if edges is None:
        note += " For a wrapped model, nesting and boundaries are not checked; on a boundary this is conservative."
    elif len(edges) == 1:
        p_value = (p_value + (special.chdtrc(df - 1, statistic) if df > 1 else statistic == 0)) / 2
        note = f"The null puts {edges[0]} on the boundary: an equal mixture of chi-squares, {df - 1} and {df} df."
    elif edges:
        note += f" The null puts {listing(edges)} on the boundary, so the p-value is conservative."
    return LikelihoodRatioTest(statistic, df, float(p_value), tuple(edges or ()), note)
