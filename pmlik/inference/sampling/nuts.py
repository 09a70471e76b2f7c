"""nutpie's NUTS on whitened coordinates."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pmlik.density.target import Target
from pmlik.errors import FitError, InputError
from pmlik.inference.sampling.job import Chains, Job
from pmlik.internals import from_pyfunc
from pmlik.parallel import serial_blas

_STATS = {"logp": "lp", "diverging": "diverging", "energy": "energy", "depth": "tree_depth", "n_steps": "n_steps"}
_TUNE_IF_WHITENED, _TUNE = 400, 1000
_TARGET_ACCEPT, _TARGET_ACCEPT_AFTER_DIVERGENCE = 0.8, 0.97
# Compiling takes some seconds, and under this many entries the run takes less. So it is made longer, and thinned.
_CHEAP, _THINNING_IF_CHEAP = 2000, 4
_POLL = 0.2  # seconds between looks at the progress, and for Ctrl-C


@dataclass(frozen=True)
class Settings:
    """What the user asked for; None leaves it to pmlik."""

    tune: int | None = None
    target_accept: float | None = None

    def __post_init__(self) -> None:
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise InputError(f"target_accept must lie between 0 and 1, not {self.target_accept}.")
        if self.tune is not None and not (isinstance(self.tune, int | np.integer) and self.tune > 0):
            raise InputError(f"tune must be a whole number above 0, not {self.tune}.")


class Frame(NamedTuple):
    """A point is ``centre + basis @ z``. The basis covers the leading coordinates, and None is the identity."""

    centre: np.ndarray
    basis: np.ndarray | None

    def points(self, z: np.ndarray) -> np.ndarray:
        if self.basis is None:
            return self.centre + z
        leading, rest = z[..., : len(self.basis)], z[..., len(self.basis) :]
        return self.centre + np.concatenate([leading @ self.basis.T, rest], axis=-1)


def _python_model(target: Target, frame: Frame) -> Any:
    size, basis = len(frame.centre), frame.basis
    assert basis is not None

    def logp(z: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, gradient = target.gradient(frame.points(z))
            gradient[: len(basis)] = gradient[: len(basis)] @ basis
        return (float(value), gradient) if np.isfinite(value) else (-np.inf, gradient)

    return from_pyfunc(
        size,
        lambda: logp,
        lambda *_: lambda z: {"z": z.copy()},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
    )


def _trace(model: Any, job: Job, tune: int, **settings: Any) -> Any:
    """nutpie's own loop answers Ctrl-C with a short trace; this one stops and lets it through."""
    import nutpie

    finished = shown = 0

    def count(chains: Any) -> None:
        nonlocal finished
        finished = sum(chain.finished_draws for chain in chains)

    job.progress.extend(job.chains * (job.draws + tune))
    settings |= {"draws": job.draws, "chains": job.chains, "tune": tune, "seed": int(job.rng.integers(2**62))}
    sampler = nutpie.sample(
        model, blocking=False, progress_bar=False, progress_callback=count, save_warmup=False, **settings
    )
    try:
        while True:
            try:
                return sampler.wait(timeout=_POLL)
            except TimeoutError:
                steps = finished - shown
                job.progress.advance(steps)
                shown += steps
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    except RuntimeError as error:
        cause = " ".join(str(error).partition("Stack backtrace")[0].split())
        raise FitError(f"NUTS could not run: {cause}. Check that the priors allow the data.") from None


def sample(target: Target, frame: Frame, job: Job, settings: Settings, compiled: Any = None) -> Chains:
    """``compiled`` is a nutpie model of z, if there is one. A run that diverges is repeated with smaller steps."""
    tune = int(settings.tune or 0) or (_TUNE if frame.basis is None else _TUNE_IF_WHITENED)
    model, cores = compiled, None
    is_cheap = compiled is not None and target.cost.entries < _CHEAP
    thin = _THINNING_IF_CHEAP if is_cheap and job.is_for_user and settings == Settings() else 1
    if compiled is None:
        if not np.isfinite(target.gradient(frame.centre)[1]).all():  # nutpie would panic
            raise FitError("NUTS could not run: its start has no gradient. Check that the priors allow the data.")
        frame = Frame(frame.centre, target.basis if frame.basis is None else frame.basis)
        model, cores = _python_model(target, frame), 1  # chains in Python would only queue for its lock
    accepts = [settings.target_accept] if settings.target_accept else [_TARGET_ACCEPT, _TARGET_ACCEPT_AFTER_DIVERGENCE]
    for accept in accepts:
        with serial_blas():
            trace = _trace(model, replace(job, draws=thin * job.draws), tune, cores=cores, target_accept=accept)
        steps = {ours: trace["sample_stats"][theirs].values.reshape(-1, thin) for theirs, ours in _STATS.items()}
        if not steps["diverging"].any():
            break
    stats = {name: each[:, -1] for name, each in steps.items()} | {"diverging": steps["diverging"].any(axis=1)}
    points = frame.points(trace["posterior"]["z"].values.reshape(job.count, thin, -1)[:, -1])
    return Chains(points, stats, {"method": "nuts", "tuning_steps": tune, "target_accept": accept, "thinning": thin})
