"""Damage against the patch's area."""

from collections.abc import Iterator, Sequence

import numpy as np

from aeropatch.metrics.bootstrap import Estimate, mean_of
from aeropatch.reporting.study.matrices import with_baselines
from aeropatch.reporting.study.table import METRIC_TITLES, Entry, Table, averaged, estimated
from aeropatch.results.study import Cell, Study, grouped
from aeropatch.results.verdict import MIN_GAIN


def sweeps(study: Study) -> list[list[list[Cell]]]:
    """For each series that was run at several sizes, its cells at each size, smallest first."""
    axes = ("source", "victim", "threat", "method", "resolution", "test_weather")
    series = (grouped(own, "area_factor") for own in grouped(study.attacks, *axes).values())
    return [[sizes[key] for key in sorted(sizes)] for sizes in series if len(sizes) > 1]


def area_of(study: Study, cell: Cell) -> tuple[float, str]:
    """What is printed for one object, and its unit."""
    pieces = study.threats[cell.threat].pieces
    if all(piece.area_share for piece in pieces):
        share = sum((piece.area_share or 0) * piece.fill for piece in pieces)
        return 100 * share * cell.area_factor, "% of the box"
    if all(piece.size_m for piece in pieces):
        area_m2 = sum(float(np.prod(piece.size_m or 0)) * piece.fill for piece in pieces)
        return area_m2 * cell.area_factor, "m²"
    return cell.area_factor, "times the threat's"


def sweep_title(cell: Cell) -> str:
    weather = " in weather" * cell.test_weather
    return f"{cell.source} against {cell.victim}: {cell.threat}{weather}, {cell.method}"


def sweep_tables(study: Study) -> Iterator[Table]:
    for series in sweeps(study):
        smallest = next((cells for cells in series if _matters(_gain(study, cells))), None)
        finding = "No size clearly beats its controls."
        if smallest:
            finding = f"The smallest that clearly beats its controls: {_area(study, smallest)}."
        yield Table(
            f"Patch size, {sweep_title(series[0][0])}",
            f"{METRIC_TITLES[study.metric]}. {finding}",
            ["Area", "Patch", "Clean", "Grey", "Noise", "Damage beyond the control"],
            [_row(study, cells) for cells in series],
        )


def _row(study: Study, cells: Sequence[Cell]) -> list[Entry]:
    sources = grouped(with_baselines(study, cells), "source").values()
    entries = (averaged(own, study.metric)._replace(bold=False) for own in sources)
    return [Entry(_area(study, cells)), *entries, estimated(_gain(study, cells), signed=True)]


def _area(study: Study, cells: Sequence[Cell]) -> str:
    area, unit = area_of(study, cells[0])
    return f"{area:.3g} {unit}".replace(" %", "%")


def _gain(study: Study, cells: Sequence[Cell]) -> Estimate | None:
    gains = [gain for cell in cells if (gain := study.gain(cell, study.metric))]
    return mean_of(gains) if gains else None


def _matters(gain: Estimate | None) -> bool:
    return bool(gain and gain.value >= MIN_GAIN and (not gain.interval or gain.interval.low > 0))
