"""The papers' tables: AP-PA's II to V, and Du's ablation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aeropatch.metrics.figures import Metric
from aeropatch.reporting.study.table import METRIC_TITLES, Entry, Table, averaged, labels
from aeropatch.results.evaluation import CLEAN
from aeropatch.results.study import BASELINES, Cell, Study, grouped
from aeropatch.results.study_comparisons import usual

LEAVE_ONE_OUT = "leave-one-out"
_PAPER_TABLES = {"on-ap-pa": " (AP-PA's Table II)", "beside-ap-pa": " (AP-PA's Table III)"}
_SERIES = ("source", "setting", "method")
_BOLD = "Bold: the patch was searched on that victim."


class Matrix(NamedTuple):
    """Cells with their baselines, to be laid out with a column for each victim."""

    setting: str
    method: str | None
    """None in a study with one source, whose rows are then its recipes."""
    cells: list[Cell]

    @property
    def title(self) -> str:
        return f"Threat {self.setting}" + (f", recipe {self.method}" if self.method else "")

    @property
    def name(self) -> str:
        return f"{self.setting}-{self.method or ''}"

    @property
    def row_title(self) -> str:
        return "Source" if self.method else "Recipe"

    def row_of(self, cell: Cell) -> str:
        """The leave-one-out ensembles have one cell each, so they share a row."""
        if not self.method:
            return cell.method
        return LEAVE_ONE_OUT if cell.left_out else cell.source

    def rows(self) -> dict[str, list[Cell]]:
        rows: dict[str, list[Cell]] = {}
        for cell in self.cells:
            rows.setdefault(self.row_of(cell), []).append(cell)
        return rows


def with_baselines(study: Study, cells: Sequence[Cell]) -> list[Cell]:
    found = {id(other): other for cell in cells for other in study.baselines(cell)}
    return [*cells, *sorted(found.values(), key=lambda cell: BASELINES.index(cell.source))]


def matrices(study: Study) -> Iterator[Matrix]:
    cells = usual(study)
    several = len(grouped(cells, "source")) > 1
    for own in grouped(cells, "setting", *["method"] * several).values():
        yield Matrix(own[0].setting, own[0].method if several else None, with_baselines(study, own))


def transfer_tables(study: Study, metric: Metric) -> Iterator[Table]:
    for matrix in matrices(study):
        title = matrix.title + _PAPER_TABLES.get(matrix.name, "")
        rows = {(name,): cells for name, cells in matrix.rows().items()}
        yield _by_victim(title, [matrix.row_title], rows, metric)


def recipe_table(study: Study, metric: Metric) -> Iterator[Table]:
    sources = grouped((cell for cell in usual(study) if not cell.left_out), "source").values()
    cells = [cell for own in sources if len(grouped(own, "method")) > 1 for cell in own]
    if cells and len(sources) > 1:
        title, header = "Recipes side by side (AP-PA's Table IV)", ["Source", "Threat", "Recipe"]
        yield _by_victim(title, header, grouped(cells, *_SERIES), metric)


def resolution_table(study: Study, metric: Metric) -> Iterator[Table]:
    groups = grouped((cell for cell in study.cells if cell.members), *_SERIES).values()
    cells = [cell for own in groups if len(grouped(own, "resolution")) > 1 for cell in own]
    if cells:
        title, header = "Resolution (AP-PA's Table V)", ["Source", "Threat", "Recipe", "Pixels"]
        yield _by_victim(title, header, grouped(cells, *_SERIES, "resolution"), metric)


def _by_victim(
    title: str, header: list[str], rows: Mapping[Any, Sequence[Cell]], metric: Metric
) -> Table:
    victims = list(dict.fromkeys(cell.victim for cells in rows.values() for cell in cells))
    entries = [
        [*labels(*row), *(averaged([c for c in cells if c.victim == v], metric) for v in victims)]
        for row, cells in rows.items()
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
        f"{METRIC_TITLES[metric]}. G/C: searched under geometry and colour changes; +W: and "
        "weather. STD-W: tested in weather, against the unpatched image in the same weather."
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
