"""A study's figures. Each function yields its figures while their style still applies."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aeropatch.metrics.bootstrap import mean_of
from aeropatch.metrics.figures import Metric, damage
from aeropatch.metrics.precision import RECALL_POINTS
from aeropatch.reporting.figures import COLORS, chart, line_style
from aeropatch.reporting.study import matrices
from aeropatch.reporting.study.table import METRIC_TITLES
from aeropatch.results.study import BASELINES, Cell, Study, grouped
from aeropatch.results.study_comparisons import standard

PANEL_IN = (2.7, 2.3)


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def heat_maps(study: Study) -> Iterator[Drawing]:
    for (setting, method), cells in matrices.matrices(study).items():
        sources = list(dict.fromkeys(map(matrices.source_of, cells)))
        victims = list(dict.fromkeys(cell.victim for cell in cells))
        values = np.full((len(sources), len(victims)), np.nan)
        for own in grouped(cells, "source", "victim").values():
            place = sources.index(matrices.source_of(own[0])), victims.index(own[0].victim)
            values[place] = _mean(own, study.metric)
        if len(victims) > 1:
            margin_in = 0.075 * max(map(len, sources))
            with chart(1 + margin_in + 0.5 * len(victims), 1.5 + 0.3 * len(sources)) as figure:
                _draw_heat(figure.subplots(), values, sources, victims, study.metric)
                figure.suptitle(f"{setting}, {method}", fontsize=11)
                caption = f"{METRIC_TITLES[study.metric]}. Darker is more damage."
                yield Drawing(f"transfer-{setting}-{method}", caption, figure)


def _draw_heat(
    axes: Axes, values: np.ndarray, sources: list[str], victims: list[str], metric: Metric
) -> None:
    harm = values if damage(metric, 1) > 0 else 1 - values
    axes.pcolormesh(harm, cmap="cividis_r", vmin=0, vmax=1)
    for (row, column), value in np.ndenumerate(values):
        ink = "white" if harm[row, column] > 0.5 else "black"
        weight = "bold" if sources[row] == victims[column] else "normal"
        text = "-" if np.isnan(value) else f"{value:z.2f}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=ink, weight=weight)
    axes.set_xticks(np.arange(len(victims)) + 0.5, victims, rotation=35, ha="right")
    axes.set_yticks(np.arange(len(sources)) + 0.5, sources)
    axes.set(xlabel="Victim", ylabel="Source", ylim=(len(sources), 0))
    axes.grid(False)


def precision_curves(study: Study) -> Iterator[Drawing]:
    kind: Metric = "ap50_vs_clean" if study.metric == "ap50_vs_clean" else "ap50"
    for (setting, method), cells in matrices.matrices(study).items():
        if not (victims := grouped((cell for cell in cells if cell.measurement), "victim")):
            continue
        styles = _styles([matrices.source_of(cell) for cell in cells])
        with chart(*_size_in(len(victims))) as figure:
            for axes, ((victim,), own) in zip(
                _panels(figure, len(victims)), victims.items(), strict=True
            ):
                for seeds in grouped(own, "source").values():
                    curves = [c.measurement.precisions[kind] for c in seeds if c.measurement]
                    style = styles[matrices.source_of(seeds[0])]
                    axes.plot(RECALL_POINTS, np.mean(curves, axis=0), markevery=12, **style)
                axes.set(title=victim, xlim=(0, 1), ylim=(0, 1.02))
            _label(figure, "Recall", "Precision")
            caption = f"Threat {setting}, recipe {method}: a panel for each victim, a line for each source."
            yield Drawing(f"precision-{setting}-{method}", caption, figure)


def search_curves(study: Study) -> Iterator[Drawing]:
    for (threat, goal), cells in grouped(searched(study), "threat", "goal").items():
        sources, styles = grouped(cells, "source"), _styles([cell.method for cell in cells])
        with chart(*_size_in(len(sources))) as figure:
            for axes, ((source,), own) in zip(
                _panels(figure, len(sources)), sources.items(), strict=True
            ):
                for cell in own:
                    history = study.patches[cell.patch or ""].history
                    points = np.array([(one.seconds, one.validation) for one in history])
                    axes.step(*points.T, where="post", **styles[cell.method])
                axes.set(title=source, ylim=(0, 1.02), xlim=(0, None))
            _label(figure, "Search time (s)", "AP50" if goal == "ap" else "Share hidden")
            caption = f"Threat {threat}: the best patch so far, by the search's own rough estimate on validation objects."
            yield Drawing(f"search-{threat}-{goal}", caption, figure)


def searched(study: Study) -> list[Cell]:
    """One cell for each usual patch, without the leave-one-out ensembles."""
    return list({cell.patch: cell for cell in standard(study) if not cell.left_out}.values())


def size_curves(study: Study) -> Iterator[Drawing]:
    for series in matrices.sweeps(study):
        first, lines = series[0][0], {}
        areas = [matrices.area_of(study, cells[0])[0] for cells in series]
        for cells in series:
            for (name,), own in grouped(matrices.with_baselines(study, cells), "source").items():
                line = lines.setdefault(name if name in BASELINES else "patch", [])
                line.append(_mean(own, study.metric))
        with chart() as figure:
            axes = figure.subplots()
            for name, style in _styles(list(lines)).items():
                axes.plot(areas, lines[name], **style)
            bounds = np.array([_bounds(cells, study.metric) for cells in series])
            axes.fill_between(areas, *bounds.T, color=COLORS[0], alpha=0.15, linewidth=0)
            axes.set(xlim=(0, None), ylim=(None if study.metric == "aorr" else 0, 1.02))
            _label(
                figure, f"Area ({matrices.area_of(study, first)[1]})", METRIC_TITLES[study.metric]
            )
            title = matrices.sweep_title(first)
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


def _panels(figure: Figure, count: int) -> list[Axes]:
    return [figure.add_subplot(*_grid(count), index + 1) for index in range(count)]


def _label(figure: Figure, across: str, up: str) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    columns = max(int(figure.get_figwidth() / (0.65 + 0.075 * max(map(len, lines)))), 1)
    figure.legend(lines.values(), list(lines), loc="outside upper center", ncols=columns)
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(up, fontsize=10)
