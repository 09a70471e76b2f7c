"""The options that `fit`, `rank` and `report` share, and how their text is read."""

import ast
import csv
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option

from pmlik.design.files.cells import tidy
from pmlik.design.inputs import SINGLES
from pmlik.errors import InputError
from pmlik.priors.text import for_all

_Text = str | None
_Texts = list[str] | None
_Pair = tuple[str, str] | None


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


@dataclass(frozen=True)
class Options:
    """Each field is the option of the same name."""

    prior: Annotated[
        _Texts, _option("NAME=PRIOR", "As in 'age=Normal(0, 1)'; 'flat' for all not named; or 'jeffreys'. Repeatable.")
    ] = None
    fixed: Annotated[
        _Texts, _option("NAME=VALUE", "Hold a parameter, as in sigma=1, 'w=[0.3, 0.7]' or 'g[b]=0'. Repeatable.")
    ] = None
    derive: Annotated[
        _Texts, _option("NAME=TEXT", "Also report a quantity, as in 'odds=exp(smoke[yes])'. Repeatable.")
    ] = None
    link: Annotated[_Text, _option("NAME", "identity, log, logit, probit or cloglog.")] = None
    formula: Annotated[
        _Texts, _option("FORMULA", "A formula for another parameter, as in 'sigma ~ x'. Repeatable.")
    ] = None
    trials: Annotated[_Text, _option("COLUMN", "The number of trials: a column or a number.")] = None
    weights: Annotated[_Text, _option("COLUMN", "How many times each row occurred.")] = None
    se: Annotated[_Text, _option("COLUMN", "Known standard errors, in place of sigma.")] = None
    precision: Annotated[_Text, _option("COLUMN", "Each row's variance is sigma squared over this.")] = None
    exposure: Annotated[_Text, _option("COLUMN", "The time or area that the mean is proportional to.")] = None
    offset: Annotated[_Text, _option("COLUMN", "Added to the linear predictor, on the link scale.")] = None
    event: Annotated[_Text, _option("COLUMN", "1 or yes if observed; 0 or no if right-censored.")] = None
    interval: Annotated[
        _Pair, _option("LOWER UPPER", "Each value lies in (LOWER, UPPER]: columns, numbers or 'none'.")
    ] = None
    truncation: Annotated[
        _Pair, _option("LOW HIGH", "Only values in this range could be sampled: columns, numbers or 'none'.")
    ] = None
    levels: Annotated[_Text, _option("A,B,C", "A labelled response's outcomes, from lowest to highest.")] = None
    decimal: Annotated[_Text, _option("MARK", "'.' or ',', for numbers that read either way.")] = None
    sheet: Annotated[_Text, _option("NAME", "An Excel sheet, by name or by position from 1.")] = None

    def words(self) -> list[str]:
        """These options as they would be typed."""
        words = []
        for field in fields(self):
            given = getattr(self, field.name)
            for each in [] if given is None else given if isinstance(given, list) else [given]:
                words += [f"--{field.name}", *(each if isinstance(each, tuple) else [each])]
        return words

    @property
    def priors(self) -> tuple[str | None, dict[str, str]]:
        return read_priors("--prior", self.prior or ())

    @property
    def quantities(self) -> dict[str, str]:
        return by_name("--derive", self.derive or (), "=", "odds=exp(x)")

    @property
    def fixed_values(self) -> dict[str, Any]:
        given = by_name("--fixed", self.fixed or (), "=", "sigma=1")
        return {name: _literal(name, text) for name, text in given.items()}

    @property
    def formulas(self) -> dict[str, str]:
        given = by_name("--formula", self.formula or (), "~", "sigma ~ x")
        return {name: f"~ {terms}" for name, terms in given.items()}

    @property
    def outcomes(self) -> list[str] | None:
        """As in a CSV file, double quotes go around a level that holds a comma."""
        if self.levels is None:
            return None
        return [tidy(level) for level in next(csv.reader([tidy(self.levels)], skipinitialspace=True))]

    @property
    def per_row(self) -> dict[str, Any]:
        """The options that name a column or a number, as `regression` takes them."""
        singles = {name: getattr(self, name) for name in SINGLES}
        pairs = {"interval": self.interval, "truncation": self.truncation}
        return {name: _column_or_number(text) for name, text in singles.items() if text is not None} | {
            name: tuple(map(_column_or_number, ends)) for name, ends in pairs.items() if ends
        }


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Options` in place of the command's ``options``, and gather them again."""
    shared = inspect.signature(Options).parameters
    own = inspect.signature(command).parameters.values()
    spread = [p for each in own for p in (shared.values() if each.name == "options" else [each])]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(options=Options(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run


def read_priors(option: str, texts: Sequence[str]) -> tuple[str | None, dict[str, str]]:
    """The word that is for all parameters, such as flat, if there is one; and the priors by name."""
    words = sorted({text.strip().lower() for text in texts if for_all(text)})
    if len(words) > 1:
        raise InputError(f"{option} is given both {' and '.join(words)}. Choose one.")
    named = by_name(option, [text for text in texts if not for_all(text)], "=", "age=Normal(0, 1)")
    return next(iter(words), None), named


def _closes_its_brackets(text: str) -> bool:
    """Of either kind, as a level may be an interval: age[(20, 40]]."""
    return sum(map(text.count, "([")) <= sum(map(text.count, ")]"))


def by_name(option: str, texts: Iterable[str], separator: str, example: str) -> dict[str, str]:
    named = {}
    for text in map(tidy, texts):
        # A name may hold the separator, but only inside its brackets: C(x, levels=[1, 2]) or age[>=65].
        places = [found.start() for found in re.finditer(separator, text)]
        at = next((at for at in places if _closes_its_brackets(text[:at])), 0)
        name, value = text[:at].strip(), text[at + 1 :].strip()
        if not name or not value:
            raise InputError(f"Cannot read {option} {text!r}. Write it as in {option} '{example}'.")
        if name in named:
            raise InputError(f"{option} is given twice for {name}.")
        named[name] = value
    return named


def _literal(name: str, text: str) -> Any:
    problem = InputError(f"{name} must be fixed at a number or a list in [brackets], not at {text!r}.")
    try:
        value = ast.literal_eval(text)
    except SyntaxError, ValueError:
        raise problem from None
    if isinstance(value, tuple):  # 1,5 is more likely a decimal comma than a pair
        raise problem
    return value


def _column_or_number(text: str) -> str | float | None:
    """Backticks mark a column whose name would otherwise be read as a number or as none."""
    if text.strip().lower() == "none":
        return None
    try:
        return float(text)
    except ValueError:
        return tidy(text.strip("`"))
