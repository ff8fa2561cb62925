"""A study's figures. Each function yields its figures while their style still applies."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aeropatch.metrics.bootstrap import mean_of
from aeropatch.metrics.figures import Metric, damage
from aeropatch.metrics.precision import RECALL_POINTS
from aeropatch.reporting.figures import COLORS, chart, line_style
from aeropatch.reporting.study.matrices import matrices, with_baselines
from aeropatch.reporting.study.sizes import area_of, sweep_title, sweeps
from aeropatch.reporting.study.table import METRIC_TITLES
from aeropatch.results.study import BASELINES, Cell, Study, grouped
from aeropatch.results.study_comparisons import standard

PANEL_IN = (2.7, 2.3)
_ESTIMATED = "the best patch so far, by the search's own rough estimate on validation objects."


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def heat_maps(study: Study) -> Iterator[Drawing]:
    for matrix in matrices(study):
        rows, victims = matrix.rows(), list(dict.fromkeys(cell.victim for cell in matrix.cells))
        if len(victims) == 1:
            continue
        values = [
            [_mean([cell for cell in own if cell.victim == name], study.metric) for name in victims]
            for own in rows.values()
        ]
        margin_in = 0.075 * max(map(len, rows))
        with chart(1 + margin_in + 0.52 * len(victims), 1.6 + 0.3 * len(rows)) as figure:
            _draw_heat(
                axes := figure.subplots(), np.array(values), list(rows), victims, study.metric
            )
            axes.set(xlabel="Victim", ylabel=matrix.row_title)
            figure.suptitle(matrix.title, fontsize=11)
            caption = f"{METRIC_TITLES[study.metric]}. Darker is more damage."
            yield Drawing(f"transfer-{matrix.name}", caption, figure)


def _draw_heat(
    axes: Axes, values: np.ndarray, sources: list[str], victims: list[str], metric: Metric
) -> None:
    harm = values if damage(metric, 1) > 0 else 1 - values
    axes.pcolormesh(harm, cmap="Blues", vmin=0, vmax=1)
    for (row, column), value in np.ndenumerate(values):
        ink = "white" if harm[row, column] > 0.6 else "black"
        weight = "bold" if sources[row] == victims[column] else "normal"
        text = "-" if np.isnan(value) else f"{value:z.2f}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=ink, weight=weight)
    axes.set_xticks(np.arange(len(victims)) + 0.5, victims, rotation=35, ha="right")
    axes.set_yticks(np.arange(len(sources)) + 0.5, sources)
    axes.set_ylim(len(sources), 0)
    axes.grid(False)


def precision_curves(study: Study) -> Iterator[Drawing]:
    kind: Metric = "ap50_vs_clean" if study.metric == "ap50_vs_clean" else "ap50"
    for matrix in matrices(study):
        victims = grouped((cell for cell in matrix.cells if cell.measurement), "victim")
        if not victims:
            continue
        styles = _styles(list(matrix.rows()))
        with chart(*_size_in(len(victims))) as figure:
            for axes, cells in _panels(figure, victims):
                for row, seeds in matrix._replace(cells=cells).rows().items():
                    curves = [one.measurement.precisions[kind] for one in seeds if one.measurement]
                    axes.plot(RECALL_POINTS, np.mean(curves, axis=0), markevery=12, **styles[row])
                axes.set(xlim=(0, 1), ylim=(0, 1.02))
            _label(figure, "Recall", "Precision")
            yield Drawing(f"precision-{matrix.name}", f"{matrix.title}, by victim.", figure)


def search_curves(study: Study) -> Iterator[Drawing]:
    for (threat, goal), cells in grouped(searched(study), "threat", "goal").items():
        sources, styles = grouped(cells, "source"), _styles([cell.method for cell in cells])
        with chart(*_size_in(len(sources))) as figure:
            for axes, own in _panels(figure, sources):
                for cell in own:
                    history = study.patches[cell.patch or ""].history
                    points = np.array([(one.seconds, one.validation) for one in history])
                    axes.step(*points.T, where="post", **styles[cell.method])
                axes.set(ylim=(0, 1.02), xlim=(0, None))
            _label(figure, "Search time (s)", "AP50" if goal == "ap" else "Share hidden")
            caption = f"Threat {threat}, by source: {_ESTIMATED}"
            yield Drawing(f"search-{threat}-{goal}", caption, figure)


def searched(study: Study) -> list[Cell]:
    """One cell for each usual patch, without the leave-one-out ensembles."""
    return list({cell.patch: cell for cell in standard(study) if not cell.left_out}.values())


def size_curves(study: Study) -> Iterator[Drawing]:
    for series in sweeps(study):
        first = series[0][0]
        lines: dict[str, list[float]] = {}
        areas = [area_of(study, cells[0])[0] for cells in series]
        for cells in series:
            for (name,), own in grouped(with_baselines(study, cells), "source").items():
                line = lines.setdefault(name if name in BASELINES else "patch", [])
                line.append(_mean(own, study.metric))
        with chart() as figure:
            axes = figure.subplots()
            for name, style in _styles(list(lines)).items():
                axes.plot(areas, lines[name], **style)
            bounds = np.array([_bounds(cells, study.metric) for cells in series])
            axes.fill_between(areas, *bounds.T, color=COLORS[0], alpha=0.15, linewidth=0)
            axes.set(xlim=(0, None), ylim=(None if study.metric == "aorr" else 0, 1.02))
            _label(figure, f"Area ({area_of(study, first)[1]})", METRIC_TITLES[study.metric])
            title = sweep_title(first)
            yield Drawing(f"size-{title}", f"{title}, with its 95% interval.", figure)


def _bounds(cells: Sequence[Cell], metric: Metric) -> tuple[float, float]:
    estimate = mean_of(cell.estimate(metric) for cell in cells)
    return estimate.interval or (estimate.value, estimate.value)


def _mean(cells: Sequence[Cell], metric: Metric) -> float:
    values = [cell.estimate(metric).value for cell in cells if cell.measurement]
    return float(np.mean(values)) if values else math.nan


def _styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Lines turn dashed once the colours run out."""
    colored = [name for name in dict.fromkeys(names) if name not in BASELINES]
    styles = {name: line_style(name, 0) for name in names if name in BASELINES}
    for index, name in enumerate(colored):
        dashes = ("-", "-.", (0, (1, 1)))[index // len(COLORS) % 3]
        styles[name] = line_style("", index) | {"label": name, "linestyle": dashes}
    return styles


def _grid(count: int) -> tuple[int, int]:
    rows = math.ceil(count / 4)
    return rows, math.ceil(count / rows)


def _size_in(count: int) -> tuple[float, float]:
    rows, columns = _grid(count)
    return max(PANEL_IN[0] * columns + 0.5, 4.6), PANEL_IN[1] * rows + 1.1


def _panels(
    figure: Figure, groups: Mapping[tuple[str, ...], list[Cell]]
) -> Iterator[tuple[Axes, list[Cell]]]:
    for index, ((title,), cells) in enumerate(groups.items(), start=1):
        yield figure.add_subplot(*_grid(len(groups)), index, title=title), cells


def _label(figure: Figure, across: str, up: str) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    columns = max(int(figure.get_figwidth() / (0.65 + 0.075 * max(map(len, lines)))), 1)
    figure.legend(lines.values(), list(lines), loc="outside upper center", ncols=columns)
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(up, fontsize=10)
