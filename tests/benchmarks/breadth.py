"""Every family and every method, at three sizes, on data that nothing was tuned to."""

import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import lifelines
import numpy as np
import pymc as pm
import statsmodels.api as sm
from iminuit import Minuit, cost
from scipy import stats
from sklearn.mixture import GaussianMixture
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

import pmlik
from tests import cases
from tests.benchmarks import data
from tests.benchmarks.goals import glm_peers, process
from tests.benchmarks.timing import nutpie_rate, our_rate, seconds, shown

SIZES = (100, 10_000, 1_000_000)
HEADER = "| Work | Peer | 100 rows | 10,000 rows | 1,000,000 rows |\n|---|---|---|---|---|"
_PATIENCE = 0.12  # seconds at 10,000 rows, past which a million would take minutes


def across(work, setup, peer=""):
    """``setup(n)`` gives our work and the peers'. A cell is our time, and how many times faster we are."""
    cells, last = [], [0, 0]
    for n in SIZES:
        if n == SIZES[-1] and last[0] > 8 * _PATIENCE:
            cells.append("not run")
            continue
        ours, *peers = setup(n)
        peers = peers if n < SIZES[-1] or last[1] < _PATIENCE else []
        last = [seconds(ours, 0.5), min((seconds(each, 0.5) for each in peers), default=np.inf)]
        cells.append(shown(last[0]) + (f" ({float(f'{last[1] / last[0]:.2g}'):g}x)" if peers else ""))
    return f"| {work} | {peer} | {' | '.join(cells)} |"


def _statsmodels(model, **options):
    return lambda y: model(y, np.ones((len(y), 1)), **options).fit(disp=False, maxiter=200)


_POSITIVE = ("gamma", "lognormal", "weibull", "wald", "pareto", "generalized_pareto", "exponential")
_IID_PEERS = {
    "negative_binomial": _statsmodels(sm.NegativeBinomial),
    "zero_inflated_poisson": _statsmodels(sm.ZeroInflatedPoisson),
    "zero_inflated_negative_binomial": _statsmodels(sm.ZeroInflatedNegativeBinomialP),
}


def _iid_peer(name):
    scipy = getattr(cases.CASES[name].scipy, "dist", None)
    if name in _IID_PEERS or not hasattr(scipy, "fit"):
        return "statsmodels" * (name in _IID_PEERS), _IID_PEERS.get(name)
    held = (
        {"floc": 0}
        if name in _POSITIVE
        else {"beta": {"floc": 0, "fscale": 1}, "von_mises": {"fscale": 1}}.get(name, {})
    )
    return "SciPy", lambda y: scipy.fit(y, **held)


def families():
    for name in cases.CASES:
        label, peer = _iid_peer(name)

        def setup(n, name=name, peer=peer):
            y = cases.sample(name, n)
            return lambda: cases.iid(name, n).find_MLE(), *([lambda: peer(y)] if peer else [])

        yield across(f"`{name}` MLE", setup, label)
        cases.sample.cache_clear()


def _student_t(y, x):
    with redirect_stdout(None):
        return TLinearModel(y, x).fit(method="bfgs", disp=False)


_REGRESSION_PEERS = {
    "normal": lambda y, x: sm.OLS(y, x).fit().bse,
    "negative_binomial": lambda y, x: sm.NegativeBinomial(y, x).fit(disp=False),
    "gamma": lambda y, x: sm.GLM(y, x, sm.families.Gamma(sm.families.links.Log())).fit().bse,
    "student_t": _student_t,
    "beta": lambda y, x: BetaModel(y, x).fit(disp=False),
    "zero_inflated_poisson": lambda y, x: sm.ZeroInflatedPoisson(y, x).fit(disp=False, maxiter=200),
    "categorical": lambda y, x: sm.MNLogit(y, x).fit(disp=False).bse,
    "ordered_logistic": lambda y, x: OrderedModel(y, x[:, 1:], distr="logit").fit(method="bfgs", disp=False),
}


def regressions():
    for family in ("bernoulli", "poisson", *_REGRESSION_PEERS):

        def setup(n, family=family):
            frame, formula = data.regression(family, n, 6, seed=3)
            if family in _REGRESSION_PEERS:
                peers = [lambda: _REGRESSION_PEERS[family](frame["y"].to_numpy(), data.with_constant(frame))]
            else:
                peers = glm_peers(frame, family).values()
            return lambda: pmlik.regression(formula, frame, family).find_MLE(), *peers

        yield across(
            f"`{family}` regression MLE", setup, "statsmodels" + ", scikit-learn" * (family not in _REGRESSION_PEERS)
        )


def _censored(n):
    frame, formula = data.regression("weibull", n, 6)
    frame = frame.assign(seen=frame["y"] < 1.5, y=frame["y"].clip(upper=1.5))
    return frame, lambda: pmlik.regression(formula, frame, "weibull", event="seen")


def _two_clouds(n, columns=()):
    rng = np.random.default_rng(n)
    return (rng.normal(size=(n, *columns)).T + 4 * (rng.random(n) < 0.3)).T


def curve(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 5, n)
    y = 3 * np.exp(-0.7 * x) + 0.2 * rng.normal(size=n)
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("a", 0, 5) * pm.math.exp(-pm.HalfNormal("k", 2) * x), pm.HalfNormal("sigma"), observed=y
        )
    return x, y, model


def other_models():
    def survival(n):
        frame, build = _censored(n)
        return lambda: build().find_MLE(), lambda: lifelines.WeibullAFTFitter().fit(frame, "y", "seen")

    def censored_gamma(n):
        y = cases.sample("gamma", n)
        theirs = stats.CensoredData.right_censored(np.minimum(y, 2), y > 2)
        return lambda: pmlik.iid(np.minimum(y, 2), "gamma", event=y <= 2).find_MLE(), lambda: stats.gamma.fit(
            theirs, floc=0
        )

    def clouds(family, columns):
        def setup(n):
            y = _two_clouds(n, columns)
            theirs = GaussianMixture(2, n_init=10, tol=1e-8, max_iter=1000, random_state=0)
            return lambda: pmlik.mixture(y, family, 2).find_MLE(), lambda: theirs.fit(y.reshape(n, -1))

        return setup

    def wrapped(n):
        x, y, model = curve(n)
        squares = cost.LeastSquares(x, y, 0.2, lambda x, a, k: a * np.exp(-k * x))
        return lambda: pmlik.wrap(model).find_MLE(), lambda: Minuit(squares, a=1, k=1).migrad().hesse()

    yield across("censored Weibull regression MLE", survival, "lifelines")
    yield across("censored gamma MLE", censored_gamma, "SciPy")
    yield across("normal mixture MLE", clouds("normal", ()), "scikit-learn, 10 starts")
    yield across("`mv_normal` mixture MLE, 3 columns", clouds("mv_normal", (3,)), "scikit-learn, 10 starts")
    yield across("wrapped curve MLE, with reading the model", wrapped, "iminuit")


def methods():
    """Each on a logistic regression with six predictors, from a model that is already built and has its MLE."""

    def on_model(run):
        def setup(n):
            frame, formula = data.regression("bernoulli", n, 6, seed=3)
            model = pmlik.regression(formula, frame, "bernoulli", priors={"x0": "Normal(0, 0.2)"})
            fit = model.find_MLE()
            return [lambda: run(model.with_priors({}), fit, frame)]

        return setup

    with tempfile.TemporaryDirectory() as folder:
        works = {
            "all profile intervals": lambda model, fit, frame: fit.summary(),
            "`sample`": lambda model, fit, frame: model.sample(random_seed=0, progressbar=False),
            "`influence`": lambda model, fit, frame: model.influence(random_seed=0),
            "`washout`, 5 orderings": lambda model, fit, frame: model.washout(random_seed=0, progressbar=False),
            "`predict` from the MLE": lambda model, fit, frame: model.predict(fit, frame),
            "`report`": lambda model, fit, frame: model.report(Path(folder, "report.html"), progressbar=False),
        }
        yield from (across(work, on_model(run)) for work, run in works.items())
        cells = []
        for n in SIZES:
            frame, formula = data.regression("bernoulli", n, 6, seed=3)
            frame.to_csv(path := Path(folder, "rows.csv"), index=False)
            command = ["fit", path, formula, "--family", "bernoulli", "--method", "mle", "--json"]
            cells.append(shown(process("-c", "from pmlik.cli import main; main()", *command)))
        yield f"| `pmlik fit --method mle` from a CSV | | {' | '.join(cells)} |"


def posteriors():
    """Effective draws a second. The peer is nutpie on `model.pymc`, already compiled."""

    def regression(family):
        def setup(n):
            frame, formula = data.regression(family, n, 6, seed=3)
            return lambda: pmlik.regression(formula, frame, family)

        return setup

    def wrapped(n):
        model = pmlik.wrap(curve(n)[2])  # read once, as nutpie's is compiled once
        return lambda: pmlik.Model(model.source)

    works = {
        f"`{family}` regression": regression(family) for family in ("poisson", "gamma", "student_t", "ordered_logistic")
    }
    works |= {
        "`gev`": lambda n: lambda: cases.iid("gev", n),
        "censored Weibull regression": lambda n: _censored(n)[1],
        "normal mixture": lambda n: partial(pmlik.mixture, _two_clouds(n), "normal", 2),
        "wrapped curve": wrapped,
    }
    for work, setup in works.items():
        cells = []
        for n in SIZES[:2]:
            build = setup(n)
            names = list(build().priors)
            ours, theirs = our_rate(build, names), nutpie_rate(build().pymc, names)
            cells.append(
                f"{shown(ours, '/s')} ({float(f'{ours / theirs:.2g}'):g}x)" if theirs > 0 else shown(ours, "/s")
            )
        yield f"| {work} posterior | nutpie | {' | '.join(cells)} | not run |"


SECTIONS = (families, regressions, other_models, methods, posteriors)
