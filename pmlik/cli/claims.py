"""The options that put a claim to a model, and what is printed of the answer."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import pandas as pd
from typer import Option

from pmlik.claims.robustness import Robustness
from pmlik.cli.options import read_priors
from pmlik.design.files.cells import tidy
from pmlik.errors import InputError
from pmlik.inference.evidence import Evidence
from pmlik.inference.summary import Summary

ClaimText = Annotated[
    str | None, Option("--claim", metavar="TEXT", help="A claim such as 'odds < 1', to find the tipping points of.")
]
Under = Annotated[
    list[str] | None,
    Option("--under", metavar="NAME: PRIOR", help="A named prior, as in 'sceptic: arm=Normal(0, 0.1)'. Repeatable."),
]


def named_priors(texts: Sequence[str] | None) -> dict[str, Any]:
    """Options with one name make one set."""
    sets: dict[str, list[str]] = {}
    for text in map(tidy, texts or ()):
        name, colon, prior = map(str.strip, text.partition(":"))
        if not (name and colon and prior) or "=" in name:
            raise InputError(f"Cannot read --under {text!r}. Name it, as in --under 'sceptic: arm=Normal(0, 0.1)'.")
        sets.setdefault(name, []).append(prior)
    return {name: _one_set(f"--under {name}:", own) for name, own in sets.items()}


def _one_set(option: str, texts: Sequence[str]) -> str | dict[str, str]:
    for_all, named = read_priors(option, texts)
    if for_all and named:
        raise InputError(f"{option} {for_all} is for all of the parameters, so it takes no other priors beside it.")
    return for_all or named


@dataclass(frozen=True)
class Answers:
    """To ``--claim``, ``--under`` and ``--evidence``, where they were given."""

    claim: Robustness | None = None
    priors: Summary | None = None
    evidence: Evidence | None = None

    @property
    def results(self) -> dict[str, Any]:
        evidence = self.evidence and Summary.of(pd.DataFrame(asdict(self.evidence), ["evidence"]), "Evidence", [])
        return {name: result for name, result in (vars(self) | {"evidence": evidence}).items() if result is not None}

    @property
    def texts(self) -> list[str]:
        """The claim comes last, where a terminal leaves it in view."""
        return [repr(result) for result in (self.evidence, self.priors, self.claim) if result is not None]

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"evidence": asdict(self.evidence)} if self.evidence else {}
        if (answer := self.claim) is not None:
            names = ("prob", "quantity", "holds", "verdict", "table", "tipping", "notes")
            fields["claim"] = {"text": answer.claim} | {name: getattr(answer, name) for name in names}
        if (table := self.priors) is not None:
            fields["priors"] = {"tables": {name: table[name] for name in table.columns.unique(0)}, "notes": table.notes}
        return fields
