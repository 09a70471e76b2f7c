"""The headline comparisons, each against a peer written by hand."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import pmlik
from pmlik.inference.sampling import choice
from tests import cases
from tests.benchmarks import data
from tests.benchmarks.timing import Row, against, nutpie_rate, our_rate, rate, seconds


def priors_for(frame, family):
    own = {"normal": {"sigma": "HalfNormal(2.5)"}, "negative_binomial": {"alpha": "Gamma(2, 0.5)"}}.get(family, {})
    return dict.fromkeys(["Intercept", *frame.filter(regex="^x")], "Normal(0, 2.5)") | own


def by_hand(frame, family):
    with pm.Model() as model:
        x, y = pm.Data("x", data.matrix(frame)), pm.Data("seen", frame["y"].to_numpy())
        eta = pm.Normal("Intercept", 0, 2.5) + x @ pm.Normal("slopes", 0, 2.5, shape=data.matrix(frame).shape[1])
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma", 2.5), observed=y)
        elif family == "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.Gamma("alpha", 2, 0.5), observed=y)
    return model


def posterior(work, frame, formula, family, most=np.inf):
    """nutpie is stopped once the ratio is sure to be over ``most``."""
    priors = priors_for(frame, family)
    ours = our_rate(lambda: pmlik.regression(formula, frame, family, priors=priors), None)
    theirs = nutpie_rate(by_hand(frame, family), None, ours / most)
    return Row(work, ours, "nutpie" if theirs > ours / most else "nutpie, stopped", theirs, "/s")


def posteriors():
    yield posterior("logistic posterior, 50,000 × 10", *data.regression("bernoulli", 50_000, 10), "bernoulli")
    yield posterior("linear posterior, 100,000 × 10", *data.regression("normal", 100_000, 10), "normal")
    counts = data.regression("negative_binomial", 10_000, 5)
    yield posterior("negative-binomial posterior, 10,000 × 5", *counts, "negative_binomial")


_OURS = """
import pandas as pd, arviz as az, pmlik
model = pmlik.regression({formula!r}, pd.read_csv({path!r}), "bernoulli", priors={priors!r})
print(model.find_MAP(), az.summary(model.sample(random_seed=1)))
"""
_THEIRS = """
import pandas as pd, arviz as az, pymc as pm
frame = pd.read_csv({path!r})
with pm.Model():
    eta = pm.Normal("Intercept", 0, 2.5) + frame.drop(columns="y").to_numpy() @ pm.Normal("b", 0, 2.5, shape=5)
    pm.Bernoulli("y", logit_p=eta, observed=frame["y"])
    print(pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False))
    print(az.summary(pm.sample(chains=4, random_seed=1, nuts_sampler="nutpie", progressbar=False)))
"""


def process(*arguments):
    """The time of a new process, once the disk caches are warm."""

    def run():
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    run()
    return seconds(run, budget=5)


def new_processes():
    frame, formula = data.regression("bernoulli", 3000, 5)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := str(Path(folder, "rows.csv")), index=False)
        settings = {"formula": formula, "path": path, "priors": priors_for(frame, "bernoulli")}
        ours, theirs = (process("-c", script.format(**settings)) for script in (_OURS, _THEIRS))
        yield Row("new process: imports, MAP, posterior, summary, 3,000 × 5", ours, "PyMC with nutpie", theirs)
        yield Row("the same process, importing PyMC and ArviZ only", process("-c", "import pymc, arviz"))
        command = ["-c", "from pmlik.cli import main; main()", "report", path, formula, "--family", "bernoulli"]
        yield Row("`pmlik report`, 3,000 × 5", process(*command, "-o", str(Path(folder, "out.html"))))


def find_map(model):
    return pm.find_MAP(model=model, jitter=False, return_inferencedata=True, progressbar=False)


def refits():
    (first, formula), (second, _) = (data.regression("bernoulli", 1000, 5, seed) for seed in (0, 1))
    ours, theirs = (
        pmlik.regression(formula, first, "bernoulli", priors=priors_for(first, "bernoulli")),
        by_hand(first, "bernoulli"),
    )

    def refit():
        pm.set_data({"x": data.matrix(second), "seen": second["y"].to_numpy()}, theirs)
        find_map(theirs)

    find_map(theirs)
    yield against(
        "`with_data(...).find_MAP()`, 1,000 × 5", lambda: ours.with_data(second).find_MAP(), {"`pm.find_MAP`": refit}
    )
    frame, formula = data.regression("bernoulli", 3000, 9)
    fit, model = pmlik.regression(formula, frame, "bernoulli").find_MLE(), by_hand(frame, "bernoulli")
    find_map(model)
    yield against("all 10 profile intervals, 3,000 × 9", fit.summary, {"one `pm.find_MAP`": lambda: find_map(model)})


def glm_peers(frame, family):
    """Both start from the data frame. scikit-learn gives no standard errors."""
    estimator = {
        "bernoulli": lambda **o: LogisticRegression(C=np.inf, **o),
        "poisson": lambda **o: PoissonRegressor(alpha=0, **o),
    }
    model = {"bernoulli": sm.Logit, "poisson": sm.Poisson}[family]
    return {
        "scikit-learn": lambda: estimator[family](solver="newton-cholesky").fit(data.matrix(frame), frame["y"]),
        "statsmodels": lambda: model(frame["y"].to_numpy(), data.with_constant(frame)).fit(disp=False).bse,
    }


def mle(*arguments):
    return pmlik.regression(*arguments).find_MLE()


def large_fits():
    for family, name in (("bernoulli", "logistic"), ("poisson", "Poisson")):
        frame, formula = data.regression(family, 1_000_000, 20)
        ours = partial(mle, formula, frame, family)
        yield against(f"{name} MLE with errors, 1,000,000 × 20", ours, glm_peers(frame, family))


def washouts():
    frame, formula = data.regression("bernoulli", 6000, 5)
    sizes, priors = np.geomspace(30, 6000, 8).astype(int), priors_for(frame, "bernoulli")
    model = by_hand(frame, "bernoulli")
    compiled = nutpie.compile_pymc_model(model, freeze_model=False)

    def expert():
        for n in sizes:
            rows = compiled.with_data(x=data.matrix(frame)[:n], seen=frame["y"].to_numpy(model["seen"].dtype)[:n])
            tree = nutpie.sample(rows, chains=4, seed=1, progress_bar=False, save_warmup=False)
            tree["log_prior"] = -((tree["posterior"].to_dataset() / 2.5) ** 2) / 2
            az.psense(tree)

    def ours():
        return (
            pmlik.regression(formula, frame, "bernoulli", priors=priors)
            .washout(sizes, shuffle=False, random_seed=1)
            .data
        )

    yield against("washout, 8 sizes up to 6,000 × 5", ours, {"nutpie, `az.psense`": expert})


def claims():
    frame, formula = data.regression("bernoulli", 3000, 5)
    compiled = nutpie.compile_pymc_model(by_hand(frame, "bernoulli"))
    fit = pmlik.regression(formula, frame, "bernoulli").find_MLE()
    claim = f"x0 > {fit.params['x0'] - 3 * fit.se['x0']}"

    def refits():
        return [nutpie.sample(compiled, chains=4, seed=k, progress_bar=False, save_warmup=False) for k in range(8)]

    def ours(priors):
        return pmlik.regression(formula, frame, "bernoulli", priors=priors).robustness(claim, random_seed=1)

    for what, priors in (("one prior", {"x0": "Normal(0, 1)"}), ("six priors", priors_for(frame, "bernoulli"))):
        peers = {"8 runs of nutpie": refits}
        yield against(f"all tipping points of {what}, 3,000 × 5", partial(ours, priors), peers)
    model = pmlik.regression(formula, frame, "bernoulli").derive(gap="mean(x0=1) - mean(x0=0)")
    draws = {name: array.values.ravel() for name, array in model.sample(random_seed=1)["posterior"].data_vars.items()}
    peers = {"sampling": lambda: pmlik.regression(formula, frame, "bernoulli").sample(log_likelihood=False)}
    yield against("a risk difference at 4,000 draws, 3,000 × 5", lambda: model.definitions.evaluate(draws, 4000), peers)


def wide():
    yield posterior("logistic posterior, 3,000 × 150", *data.regression("bernoulli", 3000, 150), "bernoulli")
    yield posterior("logistic posterior, 5,000 × 500", *data.regression("bernoulli", 5000, 500), "bernoulli", most=8)


def fallbacks():
    """NUTS on a built model, as if the quick samplers had failed. A user would wait for nutpie to compile."""
    (few, terms), (many, formula) = data.grouped("poisson", 60, 5), data.regression("bernoulli", 20_000, 5)
    builds = {
        "`skew_normal`, 60 rows": lambda: cases.iid("skew_normal", 60),
        "Poisson, 5 groups of 12": lambda: pmlik.regression(f"{terms} + (1|g)", few, "poisson"),
        "logistic, 20,000 × 5": lambda: pmlik.regression(formula, many, "bernoulli"),
    }
    for work, build in builds.items():
        names = list(build().priors)

        def theirs(seed, build=build):
            return nutpie.sample(nutpie.compile_pymc_model(build().pymc), chains=4, seed=seed, progress_bar=False)

        def ours(seed, build=build):
            with mock.patch.multiple(choice, _from_cubic=lambda *_: None, _near_the_modes=lambda *_: None):
                return build().sample(random_seed=seed, progressbar=False)

        theirs(0), ours(0)  # warms the disk cache
        yield Row(f"NUTS, {work}", rate(ours, names), "nutpie, compiling", rate(theirs, names), "/s")


def many_rows():
    """The MLE is the peer, so these ratios are under 1."""
    for family in ("bernoulli", "poisson", "gamma"):
        frame, formula = data.regression(family, 1_000_000, 20)
        fit = mle(formula, frame, family)

        def ours(frame=frame, formula=formula, family=family, fit=fit):
            model = pmlik.regression(formula, frame, family)
            drawn = model.sample(random_seed=1)
            model.influence(1, fit=drawn)
            model.robustness(f"x0 > {fit.params['x0'] - 3 * fit.se['x0']}", random_seed=1)

        peers = {"pmlik's MLE": partial(mle, formula, frame, family)}
        yield against(f"`{family}` posterior, influence and claim, 1,000,000 × 20", ours, peers)


SECTIONS = (posteriors, wide, fallbacks, many_rows, new_processes, refits, large_fits, washouts, claims)
