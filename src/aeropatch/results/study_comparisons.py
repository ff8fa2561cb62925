"""Paired differences between a study's cells, with intervals from resampling scenes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from aeropatch.metrics.bootstrap import Estimate, mean_of
from aeropatch.metrics.figures import Metric, damage
from aeropatch.results.evaluation import CLEAN
from aeropatch.results.study import Cell, Study, grouped


class Pair(NamedTuple):
    """Two sets of cells on one victim. Each side counts by its mean."""

    first: Sequence[Cell]
    second: Sequence[Cell]


@dataclass(frozen=True, eq=False)
class Comparison:
    label: str
    metric: Metric
    pairs: Sequence[Pair]

    @cached_property
    def sides(self) -> tuple[Estimate, Estimate]:
        first, second = (mean_of(map(self._mean, side)) for side in zip(*self.pairs, strict=True))
        return first, second

    @property
    def difference(self) -> Estimate:
        """First minus second."""
        return self.sides[0].minus(self.sides[1])

    @property
    def differences(self) -> list[float]:
        """Of each pair."""
        return [self._mean(first).value - self._mean(second).value for first, second in self.pairs]

    @property
    def wins(self) -> int:
        """Pairs in which the first side does more damage."""
        return sum(damage(self.metric, difference) > 0 for difference in self.differences)

    def _mean(self, cells: Sequence[Cell]) -> Estimate:
        return mean_of(cell.estimate(self.metric) for cell in cells)


def matched(cells: Iterable[Cell], axis: str, first: object, second: object) -> list[Pair]:
    """Cells that differ on this axis and on no other."""
    sides: dict[object, dict[object, Cell]] = {first: {}, second: {}}
    for cell in cells:
        if (value := getattr(cell, axis)) in sides:
            sides[value][cell.apart_from(axis)] = cell
    shared = (place for place in sides[first] if place in sides[second])
    return [Pair([sides[first][place]], [sides[second][place]]) for place in shared]


def split(pairs: Sequence[Pair], metric: Metric, *axes: str, prefix: str = "") -> list[Comparison]:
    """One comparison for each value that the first sides take on some axes."""
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(prefix + ", ".join(map(str, pair.first[0].at(*axes))), []).append(pair)
    return [Comparison(label, metric, members) for label, members in groups.items()]


def between_recipes(study: Study) -> Iterator[Comparison]:
    for first, second in combinations(dict.fromkeys(c.recipe for c in study.attacks), 2):
        pairs = matched(study.attacks, "recipe", first, second)
        yield from split(pairs, study.metric, "setting", "access", prefix=f"{first} - {second}: ")


def against_controls(study: Study) -> list[Comparison]:
    controls = ((cell, study.stronger_control(cell, study.metric)) for cell in standard(study))
    pairs = [Pair([cell], [control]) for cell, control in controls if control]
    return split(pairs, study.metric, "setting", "method", "access")


def standard(study: Study) -> list[Cell]:
    """Measured attacks at each threat's usual size and resolution."""
    return [cell for cell in usual(study) if cell.measurement]


def usual(study: Study) -> list[Cell]:
    """Attacks, measured or failed, at the threat's own size and the resolution listed first."""
    kept = []
    for cells in grouped((cell for cell in study.cells if cell.members), "threat").values():
        model = next((cell for cell in cells if cell.area_factor == 1), cells[0])
        axes = ("area_factor", "resolution")
        kept += [cell for cell in cells if cell.at(*axes) == model.at(*axes)]
    return kept


def worst_cases(study: Study, metric: Metric, *axes: str) -> list[Cell]:
    """The most damaging patch or control in each group. A size sweep's other sizes are left out."""
    settings = {cell.setting for cell in usual(study)}
    cells = (
        c for c in study.cells if c.measurement and c.source != CLEAN and c.setting in settings
    )
    groups = grouped(cells, *axes).values()
    return [max(group, key=lambda cell: cell.damage(metric)) for group in groups]
