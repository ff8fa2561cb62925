"""The papers' findings, each tested on a study's cells by a rule that is fixed in advance."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from aeropatch.metrics.figures import Interval
from aeropatch.results.study import Cell, Study, grouped
from aeropatch.results.study_comparisons import Comparison, Pair, matched, split, standard
from aeropatch.results.verdict import MIN_GAIN

MARGIN = 0.05
"""A difference smaller than this counts as little."""
Ruling = Literal["holds", "barely holds", "does not hold", "unclear"]


@dataclass(frozen=True)
class Rule:
    """Both tests take the interval of the first side's damage beyond the second's."""

    text: str
    holds: Callable[[Interval], bool]
    fails: Callable[[Interval], bool]
    least_gain: float = -math.inf
    """A smaller one only barely holds, however sure it is."""

    def ruling(self, comparison: Comparison) -> Ruling:
        gain = comparison.difference.as_damage(comparison.metric)
        interval = gain.interval
        if interval and self.holds(interval):
            return "holds" if gain.value >= self.least_gain else "barely holds"
        return "does not hold" if interval and self.fails(interval) else "unclear"


_STRONGER = Rule(
    "It holds where the whole interval shows more damage from the first, and not where it shows "
    f"none or less. It barely holds where the difference is under {MIN_GAIN}.",
    holds=lambda gain: gain.low > 0,
    fails=lambda gain: gain.high <= 0,
    least_gain=MIN_GAIN,
)
_NO_WEAKER = Rule(
    f"It holds where the whole interval has the first at most {MARGIN} weaker, and not where it "
    "has it weaker by more.",
    holds=lambda gain: gain.low >= -MARGIN,
    fails=lambda gain: gain.high < -MARGIN,
)
_ALIKE = Rule(
    f"It holds where the whole interval lies within ±{MARGIN}, and not where it lies outside.",
    holds=lambda gain: gain.low >= -MARGIN and gain.high <= MARGIN,
    fails=lambda gain: gain.low > MARGIN or gain.high < -MARGIN,
)
_NO_STRONGER = Rule(
    f"It holds where the whole interval has the first at most {MARGIN} stronger, and not where it "
    "has it stronger by more.",
    holds=lambda gain: gain.high <= MARGIN,
    fails=lambda gain: gain.low > MARGIN,
)


@dataclass(frozen=True, eq=False)
class Claim:
    name: str
    statement: str
    sides: tuple[str, str]
    rule: Rule
    pairs: Sequence[Pair]
    by: tuple[str, ...]
    """The axes along which the evidence is broken down."""
    note: str = ""

    def evidence(self, study: Study) -> list[Comparison]:
        """Over all pairs, then in parts."""
        parts = split(self.pairs, study.metric, *self.by)
        return [Comparison("all", study.metric, self.pairs), *parts] if len(parts) > 1 else parts


def claims_of(study: Study) -> list[Claim]:
    """Those that the study has the cells to test."""
    return [claim for claim in _claims(study) if claim.pairs]


def _claims(study: Study) -> Iterator[Claim]:
    cells = standard(study)
    singles = [cell for cell in cells if len(cell.members) == 1]
    yield Claim(
        "loss",
        "AP-PA's mean loss beats Thys's highest-objectness loss",
        ("ap-pa", "thys"),
        _STRONGER,
        matched(cells, "recipe", "ap-pa", "thys"),
        by=("setting", "access"),
    )
    yield Claim(
        "placement",
        "A patch beside the object rivals one on it",
        ("beside", "on"),
        _NO_WEAKER,
        matched(cells, "threat", "beside", "on"),
        by=("method", "access"),
        note="The two differ in area too, and only one covers the object: see their controls.",
    )
    yield Claim(
        "similarity",
        "Patches transfer better between similar detectors",
        ("same family", "other families"),
        _STRONGER,
        list(_by_family(study, singles)),
        by=("setting", "method"),
        note="Each pair is one victim's sources, itself left out. A family whose patches are "
        "stronger everywhere would also pass.",
    )
    yield Claim(
        "resolution",
        "Resolution matters little",
        ("fewer pixels", "more pixels"),
        _ALIKE,
        list(_by_resolution(study.attacks)),
        by=("source", "setting", "method", "access"),
        note="Opposite differences cancel in a mean: see the range over pairs.",
    )
    yield Claim(
        "ensemble",
        "On a held-out victim, the ensemble of all other detectors beats the average single source",
        ("leave-one-out", "single sources"),
        _STRONGER,
        list(_by_ensemble(cells, singles)),
        by=("setting", "method", "victim"),
    )
    yield Claim(
        "weather",
        "Weather during the search does not help",
        ("G/C+W", "G/C"),
        _NO_STRONGER,
        matched(cells, "search_weather", True, False),
        by=("setting", "recipe"),
    )


def _transfers(singles: Sequence[Cell]) -> dict[object, list[Cell]]:
    """By everything but their source."""
    groups: dict[object, list[Cell]] = {}
    for cell in singles:
        if cell.access == "transfer":
            groups.setdefault(cell.apart_from("source"), []).append(cell)
    return groups


def _by_family(study: Study, singles: Sequence[Cell]) -> Iterator[Pair]:
    families = {name: detector.family for name, detector in study.detectors.items()}
    for cells in _transfers(singles).values():
        own, known = families[cells[0].victim], [c for c in cells if families[c.source]]
        similar = [cell for cell in known if families[cell.source] == own]
        others = [cell for cell in known if families[cell.source] != own]
        if similar and others:
            yield Pair(similar, others)


def _by_resolution(cells: Sequence[Cell]) -> Iterator[Pair]:
    for alike in grouped(cells, "source", "victim", "setting", "method", "seed").values():
        if len(alike) > 1:
            ordered = sorted(alike, key=lambda cell: cell.resolution or 0)
            yield Pair(ordered[:1], ordered[-1:])


def _by_ensemble(cells: Sequence[Cell], singles: Sequence[Cell]) -> Iterator[Pair]:
    transfers = _transfers(singles)
    for cell in cells:
        if cell.left_out and (alone := transfers.get(cell.apart_from("source"))):
            yield Pair([cell], alone)
