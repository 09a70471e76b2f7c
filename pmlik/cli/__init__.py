"""The ``pmlik`` command. docs/command-line.md describes it."""

import sys
import warnings
from collections.abc import Sequence

import typer

from pmlik.cli.commands import app
from pmlik.cli.output import complain
from pmlik.errors import FitError, InputError, PmlikWarning


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 1 for an error, 2 for wrong usage, 130 for Ctrl-C."""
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
