"""Multilevel fits beside R's lme4 and glmmTMB, whose data sets these are, and posteriors beside nutpie."""

import io
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pymc as pm
import statsmodels.formula.api as smf

import pmlik
from tests.benchmarks import data
from tests.benchmarks.goals import mle
from tests.benchmarks.scale import time_and_memory
from tests.benchmarks.timing import Row, against, nutpie_rate, our_rate, seconds


def in_r(code):
    script = f"suppressMessages({{library(lme4); library(glmmTMB)}}); {code}"
    return subprocess.run(["Rscript", "-e", script], check=True, capture_output=True, text=True).stdout


def from_lme4(name):
    return pd.read_csv(io.StringIO(in_r(f"write.csv({name}, row.names=FALSE)")))


def against_r(work, frame, formula, family, peers):
    """R's time is the best of up to three fits, with the data already read."""
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        for name, call in peers.items():
            fit = f"times <- c(times, system.time({call.format(f'{formula}, rows')})[['elapsed']])"
            loop = f"while (length(times) < 3 && sum(times) < 10) {fit}"
            times[name] = float(in_r(f"rows <- read.csv('{path}'); times <- c(); {loop}; cat(min(times))"))
    fastest = min(times, key=times.get)
    ours = seconds(lambda: pmlik.regression(formula, frame, family).find_MLE(), budget=4)
    return Row(work, ours, fastest, times[fastest])


def fits():
    frame, formula = from_lme4("InstEval"), "y ~ service + (1|s) + (1|d) + (1|dept)"
    peers = {"`lmer`": "lmer({}, REML=FALSE)"}
    yield against_r("normal MLE, 3 crossed factors, 73,421 rows (`InstEval`)", frame, formula, "normal", peers)
    frame = from_lme4("VerbAgg").eval("r2 = 1 * (r2 == 'Y')")
    formula = "r2 ~ Anger + Gender + btype + situ + (1|id) + (1|item)"
    peers = {"`glmer`": "glmer({}, binomial)", "`glmmTMB`": "glmmTMB({}, binomial)"}
    yield against_r("binary MLE, 2 crossed factors, 7,584 rows (`VerbAgg`)", frame, formula, "bernoulli", peers)
    frame, formula = data.crossed("bernoulli", 5000, {"g": 1000}, sd=1.5)
    peers = {"`glmer`, 15 nodes": "glmer({}, binomial, nAGQ=15)"}
    yield against_r("binary MLE by quadrature, 1,000 groups of 5", frame, formula, "bernoulli", peers)


def by_hand(frame, family, groupings, is_centred):
    with pm.Model() as model:
        slopes = pm.Normal("slopes", 0, 2.5, shape=data.matrix(frame).shape[1])
        eta = pm.Normal("Intercept", 0, 2.5) + data.matrix(frame) @ slopes
        for name in groupings:
            (codes, levels), sd = pd.factorize(frame[name]), pm.HalfNormal(f"sd({name})", 2.5)
            raw = pm.Normal(name, 0, sd if is_centred else 1, shape=len(levels))
            eta += (raw if is_centred else sd * raw)[codes]
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma", 2.5), observed=frame["y"])
        elif family == "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=frame["y"])
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=frame["y"])
    return model


def posterior(work, frame, formula, family):
    """The rate is that of the worst parameter or effect, against the better of nutpie's two forms."""
    groupings = [name for name in frame if f"(1|{name})" in formula]
    priors = dict.fromkeys(["Intercept", *frame.filter(regex="^x")], "Normal(0, 2.5)")
    priors |= dict.fromkeys(
        [*(f"sd({name})" for name in groupings), *["sigma"] * (family == "normal")], "HalfNormal(2.5)"
    )
    ours = our_rate(lambda: pmlik.regression(formula, frame, family, priors=priors), None)
    theirs = 0.0
    for is_centred in (False, True):
        theirs = nutpie_rate(by_hand(frame, family, groupings, is_centred), None, theirs)
    return Row(work, ours, "nutpie", theirs, "/s")


def crossed_posteriors():
    for family, name in (("normal", "normal"), ("bernoulli", "binary")):
        rows = data.crossed(family, 6000, {"a": 300, "b": 40})
        yield posterior(f"{name} posterior, 6,000 rows, 300 × 40 crossed levels", *rows, family)


def small_posteriors():
    for family, name in (("normal", "normal"), ("poisson", "Poisson"), ("bernoulli", "binary")):
        yield posterior(f"{name} posterior, 5 groups of 12", *data.crossed(family, 60, {"g": 5}), family)
    frame = from_lme4("grouseticks").eval(
        "y = TICKS \n x0 = cHEIGHT / 40 \n x1 = 1 * (YEAR == 96) \n x2 = 1 * (YEAR == 97)"
    )
    formula = "y ~ x0 + x1 + x2 + (1|BROOD) + (1|INDEX) + (1|LOCATION)"
    yield posterior("Poisson posterior, 3 nested terms (`grouseticks`)", frame, formula, "poisson")


def one_grouping():
    frame, formula = data.grouped("normal", 5000, 100)
    for name, slopes in (("intercepts", "1"), ("slopes", "1 + x0")):
        theirs = partial(smf.mixedlm, formula, frame, groups="g", re_formula=slopes)
        peers = {"`MixedLM`": lambda theirs=theirs: theirs().fit(reml=False)}
        ours = partial(mle, f"{formula} + ({slopes}|g)", frame)
        yield against(f"normal random {name} MLE, 5,000 rows in 100 groups", ours, peers)
    frame, formula = data.grouped("bernoulli", 5000, 100)
    yield posterior("binary posterior, 5,000 rows in 100 groups", frame, f"{formula} + (1|g)", "bernoulli")


def _alone(family, rows, frame, formula):
    taken, peak = time_and_memory(partial(mle, formula, frame, family))
    return Row(f"`{family}` MLE, {rows}, in {peak / 1e6:.0f} MB", taken)


def many_groups():
    for family in ("normal", "bernoulli"):
        frame, terms = data.grouped(family, 100_000, 10_000)
        yield _alone(family, "100,000 rows in 10,000 groups", frame, f"{terms} + (1|g)")


def growth():
    """With the levels fixed."""
    for family in ("normal", "bernoulli"):
        for n in (10_000, 100_000, 1_000_000):
            yield _alone(
                family, f"{n:,} rows, 1,000 × 200 crossed levels", *data.crossed(family, n, {"a": 1000, "b": 200})
            )


SECTIONS = (fits, crossed_posteriors, small_posteriors, one_grouping, many_groups, growth)
