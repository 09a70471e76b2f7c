"""Working out a `Robustness`, and a claim's probability on each part of the data in a washout."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlik.claims.chances import Tally
from pmlik.claims.dials import Dial, chosen_priors, dials_of
from pmlik.claims.robustness import REFERENCE, SIDES, STATED, Robustness
from pmlik.claims.sampler import PROBABILITY_ERROR, Sampler, Under
from pmlik.claims.side import Side
from pmlik.claims.tipping import Tipping, tipping_point
from pmlik.claims.track import Track
from pmlik.density.posterior import Posterior
from pmlik.errors import FitError, InputError, listing
from pmlik.inference.progress import Progress
from pmlik.inference.sampling.choice import modes_if_any
from pmlik.inference.sampling.job import Patience
from pmlik.influence.measures import Fits, Measures
from pmlik.influence.reference import OnData, References
from pmlik.influence.shift import cut_off, reference_draws
from pmlik.influence.widening import WIDENING
from pmlik.language import Claim
from pmlik.parameters import match
from pmlik.priors.text import for_all

_ALONG_A_WASHOUT = 10_000  # draws
_APART, _APART_IF_ROUGHER = 0.05, 0.3  # in positions
_MOST_VARIED = 60  # arguments, unless they are asked for; each takes some fits
_COLUMNS = ["probability", "mcse", "holds", "mean", "low", "high"]
_QUICK_METHODS = ("independence", "hamiltonian")
_TIPPING = ["stated", "below", "above", "below_mcse", "above_mcse", "lowest", "highest"]


def named_posteriors(priors: Any, under: Under) -> dict[str, Posterior]:
    """From ``priors=``, which maps each name to priors that replace some of the model's."""
    usage = "priors gives each set a name, as in priors={'sceptic': {'x': 'Normal(0, 0.1)'}}"
    if not isinstance(priors, Mapping | None):
        raise InputError(f"{usage}, not {priors!r}.")
    found = {}
    for name, own in (priors or {}).items():
        if not (isinstance(name, str) and (isinstance(own, Mapping) or for_all(own))):
            raise InputError(f"{usage}. The entry for {name!r} is {own!r}.")
        if name in (STATED, REFERENCE):
            raise InputError(f"The row {name!r} is always there, so give those priors another name.")
        try:
            found[name] = under(own)
        except InputError as error:
            raise InputError(f"In the priors named {name!r}: {error}") from None
    return found


class Varied(NamedTuple):
    """The ``notes`` say which priors are left as they are."""

    dials: list[Dial]
    notes: list[str]


def choose_dials(posterior: Posterior, claim: Claim, vary: str | Sequence[str] | None) -> Varied:
    """``vary`` names priors or arguments."""
    if vary is not None:
        dials = dials_of({key: prior for key, (_, prior) in posterior.stated.items()})
        valid = dict.fromkeys([*(dial.variable for dial in dials), *(dial.name for dial in dials)])
        wanted = {match(name, valid, "prior or argument") for name in ([vary] if isinstance(vary, str) else vary)}
        return Varied([dial for dial in dials if wanted & {dial.variable, dial.name}], [])
    priors = chosen_priors(posterior, claim)
    dials = dials_of(priors)
    unvaried = listing(name for name in priors if all(dial.variable != name for dial in dials))
    notes = [f"The prior on {unvaried} has no plain numbers to vary."] * bool(unvaried)
    if len(dials) <= _MOST_VARIED:
        return Varied(dials, notes)
    own_first = sorted(dials, key=lambda dial: dial.variable not in claim.names)
    notes.append(f"Only {_MOST_VARIED} of the priors' {len(dials):,} arguments were varied. Choose others with vary=.")
    return Varied(own_first[:_MOST_VARIED], notes)


def _reference(fits: Fits, stated: Tally, references: References, sampler: Sampler) -> tuple[Tally, list[str]]:
    reference = references.usable(lambda whole: whole, stated.draws, has_modes=fits.modes is not None)
    cut = cut_off(fits.posterior, reference, sampler.job.rng)
    weighted = reference_draws(stated.draws, reference, cut, sampler.job)
    is_reweighted = weighted.draws is stated.draws
    found = stated.under(weighted.weight) if is_reweighted else Tally.of(sampler.claim, weighted.draws)
    if found.mcse > PROBABILITY_ERROR and sampler.most > found.count:
        found = sampler.precise(reference.posterior, reference.search, None if is_reweighted else found)
    names = listing(sorted(reference.widened))
    widened = f"A flat prior on {names} leaves no usable posterior, so there the reference is {WIDENING} times as wide."
    return found, [widened] * bool(names)


def _tipping_row(dial: Dial, below: Tipping, above: Tipping) -> list[float]:
    return [dial.stated, below.value, above.value, below.mcse, above.mcse, below.searched, above.searched]


def _curve(track: Track) -> Iterator[tuple[str, float, float, float]]:
    """Where points crowd, as they do at a tipping point, just the one from the most draws."""
    kept: dict[float, tuple[int, float]] = {}
    for position, (count, probability) in sorted(track.curve.items(), key=lambda item: (-item[1][0], abs(item[0]))):
        gaps = ((abs(position - other), own == count) for other, (own, _) in kept.items())
        if all(gap > (_APART if is_as_good else _APART_IF_ROUGHER) for gap, is_as_good in gaps):
            kept[position] = count, probability
    for position, (_, probability) in sorted(kept.items()):
        yield track.dial.name, track.dial.value(position), position, probability


@dataclass(frozen=True)
class Question:
    """A ``claim`` that holds at a probability of ``prob``, and the ``named`` posteriors to put it to as well."""

    claim: Claim
    prob: float
    named: Mapping[str, Posterior]

    def _row(self, tally: Tally) -> dict[str, Any]:
        return tally.summary | {"holds": tally.probability >= self.prob}

    def _table(
        self, fits: Fits, stated: Tally, references: References, sampler: Sampler, progress: Progress
    ) -> tuple[pd.DataFrame, list[str]]:
        rows, notes = {STATED: self._row(stated)}, list[str]()
        for name in (REFERENCE, *self.named):
            try:
                if name == REFERENCE:
                    tally, remarks = _reference(fits, stated, references, sampler)
                else:
                    tally, remarks = sampler.precise(self.named[name], modes_if_any(self.named[name])), []
                problems = () if tally.draws is stated.draws else tally.draws.problems
                rows[name] = self._row(tally)
                notes += [*remarks, *(f"Under the {name} prior: {problem}" for problem in problems)]
            except FitError as failure:
                rows[name] = {"holds": None}
                notes.append(f"There is no answer under the {name} prior: {failure}")
            progress.advance()
        return pd.DataFrame(list(rows.values()), list(rows), _COLUMNS), notes

    def answer(
        self,
        fits: Fits,
        references: References,
        under: Under,
        varied: Varied,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Robustness:
        """``fits`` has draws. If they are the user's own, no more are taken under the stated priors."""
        assert fits.draws
        dials = varied.dials
        progress.extend(1 + len(self.named) + len(SIDES) * len(dials))
        sampler, stated = Sampler.like(self.claim, fits.draws, rng), Tally.of(self.claim, fits.draws)
        if fits.draws.attrs["method"] != "given":
            stated = sampler.precise(fits.posterior, fits.modes, stated)
        table, notes = self._table(fits, stated, references, sampler, progress)
        notes += varied.notes
        # Far along a dial the quick samplers may fail. NUTS is worth its wait only if the model needs it anyway.
        if fits.draws.attrs["method"] in _QUICK_METHODS:
            sampler = replace(sampler, job=replace(sampler.job, patience=Patience.NONE))
        tracks, rows = [Track.start(dial, sampler, under, stated) for dial in dials], {}
        for track in tracks:
            ends = []
            for sign, word in zip((-1, 1), SIDES, strict=True):
                ends.append(end := tipping_point(Side(track, sign, self.prob)))
                stop = f"{track.dial.name} could not be followed {word} {end.searched:.3g}: {end.failure}."
                notes += [stop] * bool(end.failure)
                progress.advance()
            rows[track.dial.name] = _tipping_row(track.dial, *ends)
            track.stations = []  # frees their draws
        tipping = pd.DataFrame(list(rows.values()), pd.Index(list(rows), dtype=str), _TIPPING, dtype=float)
        points = itertools.chain.from_iterable(map(_curve, tracks))
        curves = pd.DataFrame(list(points), columns=["argument", "value", "position", "probability"])
        notes = [*dict.fromkeys([*fits.draws.problems, *stated.draws.problems]), *notes]
        return Robustness(self.claim.text, self.prob, self.claim.quantity_text, table, tipping, curves, notes)

    @property
    def names(self) -> list[str]:
        return [STATED, REFERENCE, *self.named]

    @property
    def attrs(self) -> dict[str, Any]:
        return {"claim": self.claim.text, "prob": self.prob}

    def chances(self, found: Measures, on_data: OnData, rng: np.random.Generator) -> np.ndarray:
        """On a washout's part of the data: the probability and its error under each of `names`, or NaN."""
        assert found.draws
        sampler, chances = Sampler.like(self.claim, found.draws, rng), np.full((len(self.names), 2), np.nan)
        count = min(_ALONG_A_WASHOUT, sampler.most)
        for at, name in enumerate(self.names):
            try:
                if name == STATED:
                    tally = Tally.of(self.claim, found.draws)
                elif name in self.named:
                    tally = sampler.fresh(on_data(self.named[name]), count)
                elif found.compared:
                    tally = Tally.of_weighted(self.claim, found.compared)
                else:
                    continue
            except FitError:
                continue
            chances[at] = tally.probability, tally.mcse
        return chances
