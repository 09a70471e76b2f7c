"""Clocks, the measure of a sampler's rate, and the row that each benchmark yields."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import arviz as az
import numpy as np
import nutpie
from threadpoolctl import threadpool_limits


def seconds(work, budget=1.5):
    """The best of up to seven runs, after one that warms the caches if the work is short."""
    times, started = [], time.perf_counter()
    while len(times) < 8 and (not times or time.perf_counter() - started < budget):
        before = time.perf_counter()
        work()
        times.append(time.perf_counter() - before)
    return min(times)


def effective_draws(tree, names):
    sizes = [az.ess(tree, var_names=names, method=method) for method in ("bulk", "tail")]
    return min(float(values.min()) for size in sizes for values in size.data_vars.values())


def rate(sample, names, budget=3):
    """Effective draws a second, bulk or tail, of the worst parameter: the median over a few seeds."""
    rates, started = [], time.perf_counter()
    while len(rates) < 5 and (not rates or time.perf_counter() - started < budget):
        before = time.perf_counter()
        tree = sample(len(rates))
        rates.append(1 / (time.perf_counter() - before) * effective_draws(tree, names))
    return float(np.median(rates))


def our_rate(build, names):
    """From the data to the DataTree: building, the search for modes and the pointwise log-likelihood count."""
    build().sample(random_seed=0, progressbar=False)
    return rate(lambda seed: build().sample(random_seed=seed, progressbar=False), names)


def nutpie_rate(model, names, to_beat=0.0):
    """The better of nutpie's two adaptations on both cores, with its compilation left out.

    A run is given up once it could not beat the best so far even if all of its draws were effective.
    """
    compiled = nutpie.compile_pymc_model(model)
    settings = {"draws": 1000, "chains": 4, "progress_bar": False, "save_warmup": False, "blocking": False}

    def sample(seed, how):
        running = nutpie.sample(compiled, seed=seed, adaptation=how, **settings)
        try:
            return running.wait(timeout=4000 / to_beat if to_beat else None)
        except TimeoutError:
            running.cancel()
            raise

    # Its chains already fill the cores, and run faster if BLAS does not compete with them.
    with threadpool_limits(1):
        for how in ("diag", "low_rank"):
            with suppress(TimeoutError):
                to_beat = max(to_beat, rate(partial(sample, how=how), names, budget=2))
    return to_beat


def shown(value, unit="s"):
    if value is None:
        return ""
    if unit == "/s":
        return f"{float(f'{value:.3g}'):,.0f}/s"
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


@dataclass(frozen=True)
class Row:
    """``unit`` is seconds, or effective draws a second."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"

    def __str__(self):
        ratio = self.theirs and (self.ours / self.theirs if self.unit == "/s" else self.theirs / self.ours)
        times = f"{float(f'{ratio:.2g}'):g}x" if ratio else ""
        cells = (self.work, shown(self.ours, self.unit), self.peer, shown(self.theirs, self.unit), times)
        return f"| {' | '.join(cells)} |"


def against(work, ours, peers):
    """A row that sets our time beside the fastest of some peers'."""
    times = {name: seconds(run) for name, run in peers.items()}
    fastest = min(times, key=times.get, default="")
    return Row(work, seconds(ours), fastest, times.get(fastest))
