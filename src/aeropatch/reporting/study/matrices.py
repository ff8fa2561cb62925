"""The papers' tables: AP-PA's II to V, Du's ablation, and the size sweep."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from aeropatch.metrics.bootstrap import mean_of
from aeropatch.metrics.figures import Metric
from aeropatch.reporting.study.table import METRIC_TITLES, Entry, Table, averaged, estimated, labels
from aeropatch.results.evaluation import CLEAN
from aeropatch.results.study import BASELINES, Cell, Study, grouped
from aeropatch.results.study_comparisons import usual
from aeropatch.results.verdict import MIN_GAIN

LEAVE_ONE_OUT = "leave-one-out"
_PAPER_TABLES = {
    ("on", "ap-pa"): " (AP-PA's Table II)",
    ("beside", "ap-pa"): " (AP-PA's Table III)",
}
_BOLD = "Bold: the patch was searched on that victim."
Row = Callable[[Cell], tuple[object, ...]]


def source_of(cell: Cell) -> str:
    """The leave-one-out ensembles have one cell each, so they share a row."""
    return LEAVE_ONE_OUT if cell.left_out else cell.source


def with_baselines(study: Study, cells: Sequence[Cell]) -> list[Cell]:
    found = {id(other): other for cell in cells for other in study.baselines(cell)}
    return [*cells, *sorted(found.values(), key=lambda cell: BASELINES.index(cell.source))]


def matrices(study: Study) -> dict[tuple[str, ...], list[Cell]]:
    """The cells of each setting and method, with their baselines."""
    groups = grouped(usual(study), "setting", "method")
    return {key: with_baselines(study, cells) for key, cells in groups.items()}


def transfer_tables(study: Study, metric: Metric) -> Iterator[Table]:
    for (setting, method), cells in matrices(study).items():
        title = f"Threat {setting}, recipe {method}{_PAPER_TABLES.get((setting, method), '')}"
        yield _by_victim(title, ["Source"], cells, lambda cell: (source_of(cell),), metric)


def recipe_table(study: Study, metric: Metric) -> Iterator[Table]:
    sources = grouped((cell for cell in usual(study) if not cell.left_out), "source").values()
    cells = [cell for own in sources if len(grouped(own, "method")) > 1 for cell in own]
    if cells:
        title, header = "Recipes side by side (AP-PA's Table IV)", ["Source", "Threat", "Recipe"]
        yield _by_victim(
            title, header, cells, lambda c: c.at("source", "setting", "method"), metric
        )


def resolution_table(study: Study, metric: Metric) -> Iterator[Table]:
    axes = ("source", "setting", "method")
    groups = grouped((cell for cell in study.cells if cell.members), *axes).values()
    cells = [cell for own in groups if len(grouped(own, "resolution")) > 1 for cell in own]
    if cells:
        title, header = "Resolution (AP-PA's Table V)", ["Source", "Threat", "Recipe", "Pixels"]
        yield _by_victim(title, header, cells, lambda cell: cell.at(*axes, "resolution"), metric)


def _by_victim(
    title: str, header: list[str], cells: Sequence[Cell], row_of: Row, metric: Metric
) -> Table:
    victims, rows = list(dict.fromkeys(cell.victim for cell in cells)), {}
    for cell in cells:
        rows.setdefault(row_of(cell), {name: [] for name in victims})[cell.victim].append(cell)
    entries = [
        [*labels(*row), *(averaged(own, metric) for own in columns.values())]
        for row, columns in rows.items()
    ]
    note = f"{METRIC_TITLES[metric]}; the columns are victims. {_BOLD}"
    return Table(title, note, [*header, *victims], entries, len(header), metric)


def weather_table(study: Study, metric: Metric) -> Iterator[Table]:
    cells = usual(study)
    if not any(cell.test_weather or cell.search_weather for cell in cells):
        return
    rows = []
    for (victim, threat), attacks in grouped(cells, "victim", "threat").items():
        shown = [cell for cell in with_baselines(study, attacks) if cell.source != CLEAN]
        for own in grouped(shown, "source", "method").values():
            both = [[cell for cell in own if cell.test_weather == w] for w in (False, True)]
            entries = [averaged(side, metric)._replace(bold=False) for side in both]
            entries += [_of_patched(side, metric) for side in both]
            rows.append([*labels(victim, threat, _ablation_name(own[0])), *entries])
    header = ["Victim", "Threat", "Patch", "STD", "STD-W", "STD, patched", "STD-W, patched"]
    width = len(header) if metric in ("aorr", "hidden") else len(header) - 2
    note = (
        f"{METRIC_TITLES[metric]}. G/C: searched under geometry and colour changes; +W: and weather. "
        "STD-W: tested in weather, against the unpatched image in the same weather."
    ) + " Patched: over only the objects that had room for the pieces." * (width == len(header))
    title = "Weather (Du's ablation)"
    yield Table(title, note, header[:width], [row[:width] for row in rows], 3, metric)


def _ablation_name(cell: Cell) -> str:
    if not cell.members:
        return f"control: {cell.source}"
    source = "" if cell.source == cell.victim else f" from {cell.source}"
    return f"{cell.method.removesuffix(' +W')}{source}, G/C{'+W' * cell.search_weather}"


def _of_patched(cells: Sequence[Cell], metric: Metric) -> Entry:
    figures = (cell.measurement.figures for cell in cells if cell.measurement)
    values = [own.aorr_of_patched if metric == "aorr" else own.hidden_of_patched for own in figures]
    return Entry(f"{np.mean(values):z.3f}" if values else "-")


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
        rows, mattering, metric = [], [], study.metric
        for cells in series:
            area = "{:.3g} {}".format(*area_of(study, cells[0]))
            gains = [gain for cell in cells if (gain := study.gain(cell, metric))]
            gain = mean_of(gains) if gains else None
            sources = grouped(with_baselines(study, cells), "source").values()
            entries = [averaged(own, metric)._replace(bold=False) for own in sources]
            rows.append([Entry(area), *entries, estimated(gain, signed=True)])
            if gain and gain.value >= MIN_GAIN and (not gain.interval or gain.interval.low > 0):
                mattering.append(area)
        smallest = (
            f"The smallest that clearly beats its controls: {mattering[0]}." if mattering else ""
        )
        yield Table(
            f"Patch size, {sweep_title(series[0][0])}",
            f"{METRIC_TITLES[metric]}. {smallest or 'No size clearly beats its controls.'}",
            ["Area", "Patch", "Clean", "Grey", "Noise", "Damage beyond the control"],
            rows,
        )
