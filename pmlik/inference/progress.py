"""A progress bar that appears only once work has gone on long enough to need one."""

import time
from importlib.util import find_spec
from typing import Any, Self

_PATIENCE = 1.0  # seconds


class Progress:
    def __init__(self, description: str, enabled: bool = False, total: int = 0) -> None:
        self._description, self._enabled, self._total = description, enabled, total
        self._done, self._started, self._bar = 0, time.monotonic(), None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.stop()

    def extend(self, steps: int) -> None:
        self._total += steps

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._enabled and self._bar is None and time.monotonic() - self._started > _PATIENCE:
            self._bar = self._open()
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total)

    def _open(self) -> Any:
        from rich import console, progress

        screen = console.Console(stderr=True)
        # In a notebook without ipywidgets, Rich would print a warning in place of every frame.
        can_draw = find_spec("ipywidgets") is not None if screen.is_jupyter else screen.is_terminal
        bar = progress.Progress(console=screen, transient=True, disable=not can_draw)
        bar.add_task(self._description)
        bar.start()
        return bar
