"""nutpie's NUTS on whitened coordinates."""

from typing import Any

import numpy as np

from pmlik.density.base import Density
from pmlik.errors import FitError, InputError
from pmlik.inference.modes.verify import Mode
from pmlik.inference.progress import Progress
from pmlik.inference.sampling.draws import Draws
from pmlik.parallel import serial_blas

_STATS = {"logp": "lp", "diverging": "diverging", "energy": "energy", "depth": "tree_depth", "n_steps": "n_steps"}


def _python_model(density: Density, centre: np.ndarray, basis: np.ndarray) -> Any:
    from nutpie.compiled_pyfunc import from_pyfunc

    def logp(z: np.ndarray) -> tuple[float, np.ndarray]:
        with np.errstate(all="ignore"):
            value, gradient = density.gradient(centre + _coloured(z, basis))
            gradient[: len(basis)] = gradient[: len(basis)] @ basis
        return (float(value), gradient) if np.isfinite(value) else (-np.inf, gradient)

    return from_pyfunc(
        density.size,
        lambda: logp,
        lambda *_: lambda z: {"z": z.copy()},
        [np.dtype(float)],
        [(density.size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, density.size),
    )


def _coloured(z: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    """The basis covers the leading coordinates; any others are already standard."""
    if basis is None:
        return z
    return np.concatenate([z[..., : len(basis)] @ basis.T, z[..., len(basis) :]], axis=-1)


def _wait(model: Any, total: int, progress: Progress, **settings: Any) -> Any:
    """nutpie's own loop answers Ctrl-C with a short trace; this one stops and lets it through."""
    import nutpie

    finished, shown = [0], 0
    progress.extend(total)

    def count(chains: Any) -> None:
        finished[0] = sum(chain.finished_draws for chain in chains)

    sampler = nutpie.sample(model, blocking=False, progress_bar=False, progress_callback=count, **settings)
    try:
        while True:
            try:
                return sampler.wait(timeout=0.2)
            except TimeoutError:
                progress.advance(-shown + (shown := finished[0]))
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    except RuntimeError as error:
        raise FitError(f"NUTS could not run: {error}. Check that the priors allow the data.") from None


def sample(
    density: Density,
    mode: Mode | None,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    progress: Progress,
    tune: int | None = None,
    target_accept: float = 0.8,
) -> Draws:
    if not 0 < target_accept < 1 or not (tune is None or (isinstance(tune, int) and tune > 0)):
        raise InputError(
            f"target_accept must lie between 0 and 1, and tune be above 0, not {target_accept} and {tune}."
        )
    centre = density.start if mode is None or density.standard else mode.point
    basis = None if mode is None else mode.basis
    model, cores = density.compiled_nuts(centre, basis), None
    if model is None:
        basis = density.basis if basis is None else basis
        model, cores = (_python_model(density, centre, basis), 1)  # chains in Python would only queue for its lock
    tune = tune or (1000 if mode is None else 400)
    settings = {"draws": draws, "tune": tune, "chains": chains, "cores": cores, "target_accept": target_accept}
    with serial_blas():
        trace = _wait(
            model, chains * (draws + tune), progress, seed=int(rng.integers(2**62)), save_warmup=False, **settings
        )
    points = centre + _coloured(trace["posterior"]["z"].values.reshape(-1, density.size), basis)
    stats = {ours: trace["sample_stats"][theirs].values.ravel() for theirs, ours in _STATS.items()}
    attrs = {"method": "nuts", "tuning_steps": tune, "target_accept": target_accept}
    return Draws(density, density.canonical(points), chains, stats, attrs)
