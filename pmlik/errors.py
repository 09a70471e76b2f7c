"""What pmlik raises and warns, and the helpers that word it."""

import difflib
import os
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """The data, formula, priors or options cannot be used as given.

    Examples
    --------
    >>> pmlik.iid([1, 2, -3], "poisson")
    Traceback (most recent call last):
    pmlik.errors.InputError: Column 'y' has -3.0 in row 2: the poisson family takes whole numbers of 0 or more.
    """


class FitError(RuntimeError):
    """No trustworthy answer exists or was found. The message gives the cause and a remedy.

    Examples
    --------
    >>> try:
    ...     pmlik.iid([2.0, 2.0, 2.0], "normal").find_MLE()
    ... except pmlik.FitError as error:
    ...     print(error)
    The density is unbounded: it rises without limit as sigma runs to the edge ...
    """


class ParameterError(FitError):
    """A failure that is traced to some variables, by their ``names``."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class PmlikWarning(UserWarning):
    """The answer stands, but something about it needs to be known.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=pmlik.PmlikWarning):
    ...     pmlik.iid([1, 1, 1], "bernoulli").find_MLE()
    Traceback (most recent call last):
    pmlik.errors.PmlikWarning: The MLE is a limit on the edge of the domain: p = 1. It has no standard error there...
    """


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into pmlik."""
    warnings.warn(message, PmlikWarning, skip_file_prefixes=(os.path.dirname(__file__),))


def first_sentence(message: object) -> str:
    """With no full stop, to be quoted in another."""
    return str(message).split(". ")[0].rstrip(".")


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    words = [str(name) for name in names]
    extra = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + extra


def choices_for(name: object, valid: Iterable[object]) -> str:
    """The nearest valid name, if any is near, and a list of them."""
    choices = [str(choice) for choice in valid]
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[nearest[0]]!r}? " if nearest else ""
    return f"{hint}Choose from: {listing(choices, 40) or 'nothing'}."


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that does not exist."""
    return InputError(f"Unknown {kind} {name!r}. {choices_for(name, valid)}")
