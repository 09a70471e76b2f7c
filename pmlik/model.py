"""`Model`, the front through which users reach everything."""

import html
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pmlik import limits
from pmlik.claims.assessment import choose_dials, named_posteriors
from pmlik.claims.robustness import Robustness
from pmlik.claims.side_by_side import side_by_side
from pmlik.density.groups.marginal import GroupMarginal
from pmlik.density.marginal import MAXIMUM, with_rule
from pmlik.design.matrices.names import names_taken_by
from pmlik.errors import FitError, InputError, unknown, warn
from pmlik.inference import delegation
from pmlik.inference.comparison import Comparison
from pmlik.inference.estimate import Estimate
from pmlik.inference.evidence import Evidence
from pmlik.inference.intervals.central import check_probability
from pmlik.inference.maximiser import Maximiser
from pmlik.inference.progress import Progress
from pmlik.inference.sampling import nuts
from pmlik.inference.sampling.job import Job
from pmlik.inference.sampling.laplace import Approximation
from pmlik.inference.summary import Summary
from pmlik.influence import measures
from pmlik.influence.influence import Influence, add_conflict, add_contraction, tabulate
from pmlik.influence.prefixes import run_washout
from pmlik.influence.washout import Washout
from pmlik.language import Definitions
from pmlik.parameters import Variable
from pmlik.pickling import CachesStayBehind
from pmlik.sources import predictive
from pmlik.sources.request import Request
from pmlik.sources.source import Fit, Source, require_own_fit
from pmlik.workings import Given, Workings

_DRAWS, _CHAINS = 1000, 4

type Seed = int | np.random.Generator | None


def _with_warnings[T](result: T, messages: Sequence[str]) -> T:
    for message in messages:
        warn(message)
    return result


def _refuse_posterior(*arguments: Any) -> None:
    if any(isinstance(argument, xr.DataTree) for argument in arguments):
        raise InputError("Give a posterior that you already have by keyword, as fit=.")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(f"random_seed must be a whole number of 0 or more, or a Generator, not {seed!r}.") from None


class Model(CachesStayBehind):
    """A likelihood with its priors and data. It is immutable, and comes from `iid`, `regression`, `mixture` or `wrap`.

    The examples in pmlik's other docstrings use the ``rows``, ``model``, ``mle`` and ``posterior`` that are made
    here.

    Examples
    --------
    >>> import pmlik
    >>> rows = {"dose": [0, 0, 1, 1, 2, 2, 3, 3], "count": [1, 2, 2, 4, 5, 6, 9, 12]}
    >>> model = pmlik.regression("count ~ dose", rows, "poisson", priors={"dose": "Normal(0, 1)"})
    >>> mle, posterior = model.find_MLE(), model.sample(random_seed=0)
    """

    def __init__(self, source: Source, quantities: Mapping[str, str] | None = None) -> None:
        self._source, self._quantities = source, dict(quantities or {})

    @property
    def source(self) -> Source:
        return self._source

    @property
    def pymc(self) -> Any:
        """A fresh ``pm.Model`` of the same likelihood and priors.

        Examples
        --------
        >>> [variable.name for variable in model.pymc.observed_RVs]
        ['count']
        """
        return self.source.pymc()

    @property
    def priors(self) -> dict[str, Any]:
        """The priors in force, by parameter.

        Examples
        --------
        >>> model.priors["dose"]
        Normal(mu=0, sigma=1)
        """
        return dict(self.source.priors)

    @property
    def n(self) -> int:
        """The number of observations, counting a weighted row as its frequency.

        Examples
        --------
        >>> model.n
        8
        """
        return self.source.mle.posterior.likelihood.n

    def with_data(self, data: Any, **options: Any) -> Model:
        """The same model and priors on other data. The levels of factors and the state of transforms are kept.

        Parameters
        ----------
        data
            As for the builder. For a wrapped model, the new values of its ``pm.Data`` by name.
        options
            Those of the builder's options that were arrays, which must be given again. For a wrapped model, ``coords``.

        Examples
        --------
        >>> model.with_data({"dose": [0, 1, 2], "count": [2, 3, 7]}).n
        3
        """
        return Model(self.source.with_data(data, **options)).derive(**self.quantities)

    def with_priors(self, priors: Any = None, **more: Any) -> Model:
        """A copy with some priors replaced.

        Parameters
        ----------
        priors
            As for `iid`: a dict by parameter or label, or ``"flat"`` or ``"jeffreys"`` for all.
        more
            The same, by keyword.

        Examples
        --------
        >>> model.with_priors(dose="Normal(0, 0.1)").priors["dose"]
        Normal(mu=0, sigma=0.1)
        """
        if more and isinstance(priors, str):
            return self.with_priors(priors).with_priors(more)
        priors = {**(priors or {}), **more} if more or priors is None else priors
        return Model(self.source.with_priors(priors)).derive(**self.quantities)

    def derive(self, /, **quantities: str) -> Model:
        """A copy that also reports these functions of the parameters. The text is parsed, and never run.

        Parameters
        ----------
        quantities
            By name: arithmetic on labels, or on the response's ``mean``, ``quantile``, ``survival`` or ``slope`` with
            some columns set. See docs/quantities.md.

        Examples
        --------
        >>> derived = model.derive(ratio="exp(dose)", gain="mean(dose=3) - mean(dose=0)")
        >>> derived.find_MLE().derived.round(2)
               estimate    se
        ratio      1.90  0.31
        gain       8.96  2.36
        """
        posterior = self.source.mle.posterior
        variables = [*self._parameters, *posterior.likelihood.derived] if quantities else []
        taken = names_taken_by(variables)
        for name in quantities:
            if name in taken or not name.isidentifier():
                raise InputError(f"A quantity needs a plain name that the model does not use already, not {name!r}.")
        derived = Model(self.source, self.quantities | quantities)
        _ = derived.definitions  # so that a mistake in the text is met here
        return derived

    @property
    def quantities(self) -> dict[str, str]:
        """The text of each quantity from `derive`.

        Examples
        --------
        >>> model.derive(ratio="exp(dose)").quantities
        {'ratio': 'exp(dose)'}
        """
        return dict(self._quantities)

    @property
    def _parameters(self) -> list[Variable]:
        return [*self.source.mle.posterior.space.variables, *self.source.hyperparameters]

    @cached_property
    def definitions(self) -> Definitions:
        if not self._quantities:
            return Definitions()
        flat = self.source.mle.posterior
        deterministics = [
            Variable(label) for label, is_conditional in flat.likelihood.shown.items() if not is_conditional
        ]
        return Definitions.parse(self._quantities, [*self._parameters, *deterministics], self.source.functionals)

    @property
    def variable_names(self) -> list[str]:
        """The names of a posterior's variables, less any that are there only for PyMC's tools.

        Examples
        --------
        >>> model.variable_names
        ['Intercept', 'dose']
        """
        flat = self.source.mle.posterior
        return [v.name for v in (*self._parameters, *self.definitions.variables, *flat.likelihood.derived)]

    @cached_property
    def _workings(self) -> Workings:
        return Workings(self.source, self.definitions)

    def log_likelihood(self, point: Mapping[str, Any], pointwise: bool = False) -> Any:
        """The log-likelihood, with all constants.

        Parameters
        ----------
        point
            Values by parameter or by label. Arrays broadcast together, so one call gives a whole curve or surface.
        pointwise
            Return each observation's term, along a last axis, and not their sum.

        Examples
        --------
        >>> model.log_likelihood({"Intercept": 0.4, "dose": [0.5, 0.65, 0.8]}).round(2)
        array([-16.21, -13.79, -16.81])
        """
        return self.source.log_likelihood(point, pointwise)

    def likelihood(self, point: Mapping[str, Any]) -> Any:
        """The exponential of `log_likelihood`, which underflows for all but small samples.

        Parameters
        ----------
        point
            As in `log_likelihood`.

        Examples
        --------
        >>> pmlik.iid([1, 1, 0], "bernoulli").likelihood({"p": [0.5, 0.8]}).round(3)
        array([0.125, 0.128])
        """
        return np.exp(self.log_likelihood(point))

    def find_MLE(
        self, initvals: Mapping[str, Any] | None = None, *, quadrature: int | None = None, reml: bool = False
    ) -> Estimate:
        """The maximum of the likelihood, verified. Raises `FitError`, with the cause, if there is none.

        Parameters
        ----------
        initvals
            Values to start from, by parameter or by label. They are seldom needed.
        quadrature
            The nodes along each group effect; 1 is Laplace's method. By default they are added until the
            maximum stops moving.
        reml
            Integrate the coefficients out too, which takes the downward bias out of the sds.

        Examples
        --------
        >>> model.find_MLE().params.round(3).to_dict()
        {'Intercept': 0.432, 'dose': 0.64}
        """
        mle = self._workings.mle if quadrature is None else self._workings.mle.with_nodes(quadrature)
        fit = (mle.restricted() if reml else mle).find(initvals)
        return _with_warnings(fit, fit.warnings)

    def find_MAP(self, initvals: Mapping[str, Any] | None = None, method: str = "auto", **kwargs: Any) -> Estimate:
        """The maximum of the posterior density on the natural scale, verified like the MLE.

        Parameters
        ----------
        initvals
            As in `find_MLE`.
        method
            Any but ``"auto"`` runs ``pm.find_MAP`` with that method, and then verifies its answer.
        kwargs
            Passed to ``pm.find_MAP``.

        Examples
        --------
        >>> model.find_MAP().params.round(3).to_dict()
        {'Intercept': 0.47, 'dose': 0.623}
        """
        notes = list[str]()
        if method != "auto":
            fit, notes = delegation.find_map(self.pymc, self._workings.map, method, initvals, kwargs)
        elif kwargs.keys() - {"progressbar", "random_seed"}:
            raise InputError(
                f"{', '.join(kwargs)} would go to pm.find_MAP, so name its method too, as in method='BFGS'."
            )
        else:
            fit = self._workings.map.find(initvals)
        return _with_warnings(fit, notes + fit.warnings)

    def laplace(
        self, draws: int = 1000, chains: int = 4, random_seed: Seed = None, log_likelihood: bool | None = None
    ) -> xr.DataTree:
        """Draws from the Gaussian at the mode on the unconstrained scale; ``attrs["pareto_k"]`` judges it.

        Parameters
        ----------
        draws, chains, random_seed, log_likelihood
            As in `sample`.

        Examples
        --------
        >>> model.laplace(draws=500, random_seed=0).posterior["dose"].shape
        (4, 500)
        """
        result = self._workings.laplace(draws, chains, generator(random_seed)).draws
        return _with_warnings(result.tree(log_likelihood), [*result.problems, *result.undefined])

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        random_seed: Seed = None,
        method: str = "auto",
        *,
        log_likelihood: bool | None = None,
        progressbar: bool = True,
        **kwargs: Any,
    ) -> xr.DataTree:
        """Draws from the exact posterior, as an ArviZ ``DataTree``. ``attrs["method"]`` says what ran.

        Parameters
        ----------
        draws, chains
            How many draws to keep in each of how many chains.
        random_seed
            A whole number or a NumPy ``Generator``, to make the result repeatable.
        method
            ``"auto"`` tries independence Metropolis, then Hamiltonian Monte Carlo, then NUTS.
            ``"nuts"`` forces NUTS, and ``"pymc"`` runs ``pm.sample``.
        log_likelihood
            Whether to store it for each observation. By default it is stored up to 2e7 values.
        progressbar
            Whether a long run shows its progress.
        kwargs
            ``tune`` and ``target_accept``, which ask for NUTS; with ``"pymc"``, any of ``pm.sample``'s.

        Examples
        --------
        >>> draws = model.sample(random_seed=0).posterior["dose"]
        >>> print(f"{draws.mean():.1f}")
        0.6
        """
        if method not in ("auto", "nuts", "pymc"):
            raise unknown("sampling method", method, ("auto", "nuts", "pymc"))
        if log_likelihood:
            limits.require(draws * chains * self.n, limits.STORED_VALUES, "pointwise values", "Use fewer draws.")
        if method == "pymc":
            settings = {"draws": draws, "chains": chains, "random_seed": random_seed, "progressbar": progressbar}
            return delegation.sample(self.pymc, self._workings.posterior, log_likelihood, settings | kwargs)
        for name in kwargs.keys() - {"tune", "target_accept"}:
            raise InputError(f"sample has no option {name!r}. With method='pymc' it would go to pm.sample.")
        for_nuts = nuts.Settings(**kwargs) if kwargs or method == "nuts" else None
        result = self._workings.sample(draws, chains, generator(random_seed), progressbar, for_nuts)
        return _with_warnings(result.tree(log_likelihood), [*result.problems, *result.undefined])

    def evidence(self, random_seed: Seed = None, progressbar: bool = True) -> Evidence:
        """The marginal likelihood, by bridge sampling. The ratio of two models' is their Bayes factor.

        This is the one answer in which a prior never fades, so every prior must be stated and proper.

        Parameters
        ----------
        random_seed, progressbar
            As in `sample`.

        Examples
        --------
        >>> coin = pmlik.iid([1, 0, 1, 1], "bernoulli", priors={"p": "Beta(1, 1)"})
        >>> print(f"{coin.evidence(random_seed=0).log:.1f}")  # log(1 / 20)
        -3.0
        """
        return _with_warnings(*self._workings.evidence(generator(random_seed), progressbar))

    def compare(
        self,
        draws: int = 1000,
        chains: int = 4,
        random_seed: Seed = None,
        prob: float = 0.95,
        progressbar: bool = True,
        *,
        fit: Given = None,
    ) -> Comparison:
        """MLE, MAP, Laplace and posterior side by side, with notes on where the first three mislead.

        Parameters
        ----------
        draws, chains, random_seed, progressbar
            As in `sample`.
        prob
            The probability of the intervals.
        fit
            A posterior that you already have, from `sample`, ``pm.sample``, nutpie or Bambi. It is not sampled again.

        Examples
        --------
        >>> model.compare(fit=posterior, random_seed=0).table[["mle", "map"]].round(2)
                    mle   map
        Intercept  0.43  0.47
        dose       0.64  0.62
        """
        _refuse_posterior(draws)
        check_probability(prob)
        rng = generator(random_seed)
        posterior = self._workings.given(fit) or self._workings.sample(draws, chains, rng, progressbar)
        estimates = {"mle": self._workings.mle.attempt(), "map": self._workings.map.attempt()}
        if isinstance(self._workings.posterior.likelihood, GroupMarginal):
            estimates["joint_mode"] = Maximiser("MAP", with_rule(self._workings.map.posterior, MAXIMUM)).attempt()
        approximation: Approximation | FitError
        try:
            approximation = self._workings.laplace(draws, chains, rng)
        except FitError as failure:
            approximation = failure
        return _with_warnings(Comparison(estimates, approximation, posterior, prob), posterior.problems)

    def influence(self, random_seed: Seed = None, reference: Any = None, *, fit: Given = None) -> Influence:
        """How much the prior holds, how far it moves the answer, and whether it disagrees with the data.

        Parameters
        ----------
        random_seed
            As in `sample`.
        reference
            The prior to compare with, given like ``priors``. It is flat by default.
        fit
            As in `compare`.

        Examples
        --------
        >>> model.influence(fit=posterior, random_seed=0).table["weight"].round(2).to_dict()
        {'Intercept': 0.03, 'dose': 0.03}
        """
        _refuse_posterior(random_seed, reference)
        references, rng = self._workings.references(reference), generator(random_seed)
        found = measures.measure(self._workings.fits(fit), references, rng)
        measures.add_sensitivity_error(found)
        add_contraction(found, self._workings.marginals)
        add_conflict(found, self._workings.marginals)
        return _with_warnings(Influence(tabulate(found), self.n), found.draws.problems if found.draws else ())

    def robustness(
        self,
        claim: str,
        prob: float = 0.95,
        priors: Mapping[str, Any] | None = None,
        random_seed: Seed = None,
        reference: Any = None,
        *,
        vary: str | Sequence[str] | None = None,
        fit: Given = None,
        progressbar: bool = True,
    ) -> Robustness:
        """Whether a claim depends on the prior: its probability under others, and the nearest that would overturn it.

        Parameters
        ----------
        claim
            ``a < b``, ``a > b`` or ``a < b < c``, where each is written as for `derive`.
        prob
            The claim holds if its posterior probability is at least this.
        priors
            Named sets of priors to put it to as well. Those that a set leaves out stay as they are.
        random_seed, progressbar
            As in `sample`.
        reference, fit
            As in `influence`.
        vary
            The priors, or arguments such as ``"x.sigma"``, to find tipping points for. By default all that were stated.

        Examples
        --------
        >>> answer = model.robustness("dose > 0", 0.975, {"sceptic": {"dose": "Normal(0, 0.05)"}}, random_seed=0)
        >>> answer.table["holds"].to_dict()
        {'stated': True, 'reference': True, 'sceptic': False}
        """
        _refuse_posterior(prob, priors, random_seed)
        workings, rng = self._workings, generator(random_seed)
        question, references = workings.question(claim, prob, priors), workings.references(reference)
        dials = choose_dials(workings.posterior, question.claim, vary)
        fits = workings.fits(fit if fit is not None else workings.sample(_DRAWS, _CHAINS, rng, progressbar))
        with Progress("Tipping points", progressbar) as progress:
            answer = question.answer(fits, references, workings.under, dials, rng, progress)
        return _with_warnings(answer, fits.draws.problems if fits.draws else ())

    def check_claim(self, claim: str | None, prob: float = 0.95, priors: Mapping[str, Any] | None = None) -> None:
        """Raise the `InputError` that `robustness` would for these, if any, with no wait for a posterior.

        Parameters
        ----------
        claim, prob, priors
            As in `robustness`. With a ``claim`` of None, only the priors are checked.

        Examples
        --------
        >>> model.check_claim("dos > 0")
        Traceback (most recent call last):
        pmlik.errors.InputError: In 'dos > 0', at character 1: Unknown label 'dos'. Did you mean 'dose'? ...
        """
        if claim is None:
            named_posteriors(priors, self._workings.under)
        else:
            self._workings.question(claim, prob, priors)

    def side_by_side(self, priors: Mapping[str, Any], random_seed: Seed = None, *, fit: Given = None) -> Summary:
        """Each label's posterior ``mean``, ``low`` and ``high`` under the stated priors and under each named set.

        Parameters
        ----------
        priors, random_seed, fit
            As in `robustness`.

        Examples
        --------
        >>> table = model.side_by_side({"sceptic": {"dose": "Normal(0, 0.1)"}}, random_seed=0)
        >>> print(f"{table.loc['dose', ('sceptic', 'mean')]:.1f}")
        0.2
        """
        named, rng = named_posteriors(priors, self._workings.under), generator(random_seed)
        stated = self._workings.given(fit) or self._workings.sample(_DRAWS, _CHAINS, rng, progressbar=False)
        table = side_by_side(stated, named, Job(_DRAWS, _CHAINS, rng, Progress("")))
        return _with_warnings(table, stated.problems)

    def washout(
        self,
        sizes: Sequence[int] | None = None,
        orderings: int | None = None,
        shuffle: bool = True,
        random_seed: Seed = None,
        reference: Any = None,
        *,
        by: str | None = None,
        dim: str | None = None,
        claim: str | None = None,
        prob: float = 0.95,
        priors: Mapping[str, Any] | None = None,
        fit: Given = None,
        executor: Any = None,
        progressbar: bool = True,
    ) -> Washout:
        """The prior's influence on growing parts of the data, and the n at which it stops mattering.

        Parameters
        ----------
        sizes
            By default a geometric grid from a handful of rows to all of them.
        orderings, shuffle
            How many random orders to add the rows in. ``shuffle=False`` is one: the order given.
        random_seed, progressbar
            As in `sample`.
        reference
            As in `influence`.
        by
            In a multilevel model, ``"groups"`` (the default) adds whole groups, and ``"rows"`` grows them.
        dim
            The dimension that grows in a wrapped model, or the grouping that does in a multilevel one.
        claim, prob, priors
            As in `robustness`. The claim's ``probability`` under each prior is then in ``data``.
        fit
            The posterior on all of the data, as in `compare`.
        executor
            Anything with ``submit``, such as a Dask client, to run the fits on.

        Examples
        --------
        >>> coin = pmlik.iid([1, 0] * 45, "bernoulli", priors={"p": "Beta(6, 6)"})
        >>> coin.washout([10, 90], shuffle=False, random_seed=0).data["weight"].values.ravel().round(1)
        array([0.5, 0.1])
        """
        _refuse_posterior(sizes)
        if priors and claim is None:
            raise InputError("A washout follows a claim under the named priors, so give claim= too.")
        options = {
            "sizes": sizes,
            "orderings": orderings,
            "shuffle": shuffle,
            "by": by,
            "dim": dim,
            "watched": None if claim is None else self._workings.question(claim, prob, priors),
            "executor": executor,
        }
        references, rng = self._workings.references(reference), generator(random_seed)
        result = run_washout(
            self._workings.fits(fit), references, self._workings.marginals, rng, progressbar=progressbar, **options
        )
        return _with_warnings(result, result.whole.draws.problems if result.whole.draws else ())

    def predict(
        self,
        fit: Fit,
        data: Any = None,
        kind: str = "mean",
        prob: float = 0.95,
        random_seed: Seed = 0,
        *,
        quantile: float | None = None,
        survival: Any = None,
        draws: bool = False,
        **options: Any,
    ) -> Any:
        """The expected response on new rows (by default the model's own), as a frame of ``mean``, ``low`` and ``high``.

        Parameters
        ----------
        fit
            This model's estimate or posterior.
        data
            The new rows, with the columns that the formula uses.
        kind
            The interval is for the mean, or with ``"response"`` for a new response.
        prob
            The probability of the interval.
        random_seed
            As in `sample`.
        quantile, survival
            In place of each row's mean: that quantile of its response, or its chance of exceeding that value.
        draws
            Return the draws themselves, over (chain, draw, row). It needs a posterior.
        options
            ``trials``, ``offset``, ``exposure``, ``se`` and ``precision``.
            For a wrapped model, ``coords`` and ``var_name``.

        Examples
        --------
        >>> model.predict(mle, {"dose": [1, 4]}).round(1)
           mean   low  high
        0   2.9   1.8   4.8
        1  19.9  10.4  38.1
        """
        require_own_fit(self.source, fit)
        request = Request(kind, prob, quantile, survival, draws)
        if draws and isinstance(fit, Estimate):
            raise InputError("An estimate has no draws. Give a posterior, from sample() or laplace().")
        for name in options.keys() - set(self.source.predict_options):
            raise unknown("option", name, self.source.predict_options)
        found = self.source.predict(fit, data, request, generator(random_seed), **options)
        message = "This estimate is on an edge or at a kink, where it gives no interval. Predict from sample()."
        return _with_warnings(found, [message] if not draws and found["low"].isna().all() else [])

    def predictive(
        self, fit: xr.DataTree, draws: int | None = None, prior: bool = False, random_seed: Seed = None
    ) -> xr.DataTree:
        """A copy of a posterior, with ArviZ's ``posterior_predictive`` group.

        Parameters
        ----------
        fit
            From `sample` or `laplace`.
        draws
            How many of each chain to keep, in every group. By default as many as make 2e7 values.
        prior
            Add the groups ``prior`` and ``prior_predictive`` too.
        random_seed
            As in `sample`.

        Examples
        --------
        >>> model.predictive(posterior, draws=50, random_seed=0).posterior_predictive["count"].shape
        (4, 50, 8)
        """
        if not isinstance(fit, xr.DataTree) or "posterior" not in fit:
            raise InputError("Predictive groups need a DataTree from sample or laplace.")
        require_own_fit(self.source, fit)
        rng = generator(random_seed)
        tree = predictive.with_replicates(self.source, fit, draws, rng)
        if prior:
            predictive.add_prior_groups(self.source, tree, rng)
        return tree

    def membership(self, fit: Fit) -> xr.Dataset:
        """For a mixture, over (row, component): ``conditional``, ``joint`` and ``probability``.

        Parameters
        ----------
        fit
            This model's estimate or posterior.

        Examples
        --------
        >>> two = pmlik.mixture([0, 1, 2, 1, 20, 25, 22], "poisson", 2)
        >>> two.membership(two.find_MLE())["probability"].values.argmax(axis=1)
        array([0, 0, 0, 0, 1, 1, 1])
        """
        require_own_fit(self.source, fit)
        return self.source.membership(fit)

    def report(self, path: str | PathLike[str], random_seed: int = 0, **options: Any) -> Path:
        """Write one self-contained HTML file on the model, and return its path.

        Parameters
        ----------
        path, random_seed
            As in `pmlik.report.write_report`.
        options
            Its other options: ``claim``, ``prob``, ``priors``, ``fit``, ``title``, ``washout`` and ``progressbar``.

        Examples
        --------
        >>> model.report("counts.html", claim="dose > 0")  # doctest: +SKIP
        """
        from pmlik.report import write_report

        _refuse_posterior(path, random_seed)
        write_report(self, path, random_seed, **options)
        return Path(path)

    def __repr__(self) -> str:
        priors = [f"  {name} ~ {prior}" for name, prior in self.priors.items()]
        equations = [f"  {line}" for line in self.source.equations()]
        quantities = ["Quantities"] * bool(self.quantities) + [f"  {k} = {v}" for k, v in self.quantities.items()]
        return "\n".join([f"Model of {self.n:,} observations", *equations, "Priors", *priors, *quantities])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
