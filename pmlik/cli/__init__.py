"""The ``pmlik`` command. docs/command-line.md describes it."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pmlik.errors import FitError, InputError, PmlikWarning

_INTERRUPTED = 130


@contextmanager
def _ctrl_c_exits_at_once() -> Iterator[None]:
    """For imports, which have nothing to clean up, and which may swallow a KeyboardInterrupt or raise another error."""
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 1 for an error, 2 for wrong usage, 130 for Ctrl-C."""
    with _ctrl_c_exits_at_once():
        import typer

        from pmlik.cli.commands import app
        from pmlik.cli.output import complain

    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings(action="default", category=PmlikWarning):
        warnings.showwarning = lambda message, *_, **__: complain("warning", message)
        try:
            return app(arguments or ["--help"], prog_name="pmlik", standalone_mode=False) or 0
        except typer.TyperException as error:
            complain("error", f"{error.format_message()} (see --help)")  # type: ignore[attr-defined]
            return 2
        except (InputError, FitError, OSError) as error:
            complain("error", error)
            return 1
