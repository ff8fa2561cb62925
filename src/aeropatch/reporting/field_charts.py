"""The charts of a field test, as data URIs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from aeropatch.metrics.field import Floats
from aeropatch.metrics.field_results import FieldResults, Series
from aeropatch.reporting.figures import chart, data_uri, line_style

MAX_POINTS = 400
MAX_MARKED_POINTS = 30
COLUMNS = 3


def ndr_chart(results: FieldResults) -> str:
    with chart() as figure:
        axes = figure.subplots()
        for role, comparison in results.comparisons.items():
            axes.plot(*np.array(comparison.ndr_curve, dtype=np.float64).T, **_style(role))
        axes.axvline(results.settings.threshold, color="black", linewidth=0.6)
        axes.set(xlabel="Threshold τ", ylabel="NDR", xlim=(0, 1))
        axes.set_ylim(0, max(axes.get_ylim()[1], 1.05))
        axes.legend()
        return data_uri(figure)


def time_chart(results: FieldResults, names: Sequence[str]) -> str:
    """A panel for each named object."""
    columns, rows = max(min(len(names), COLUMNS), 1), max(math.ceil(len(names) / COLUMNS), 1)
    height_in = 0.9 + 1.8 * rows
    with chart(10.8, height_in) as figure:
        # Fixed margins: an automatic layout would more than double the time that a report takes.
        figure.set_layout_engine(None)
        figure.subplots_adjust(0.06, 0.55 / height_in, 0.99, 1 - 0.6 / height_in, 0.15, 0.5)
        for index, name in enumerate(names, start=1):
            _draw_scores(figure.add_subplot(rows, columns, index), results, name)
        figure.supxlabel("Seconds" if _is_timed(results) else "Frame or photograph", size=10)
        figure.supylabel("Score", size=10, x=0.005)
        lines = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
        shown = [lines[role] for role in results.recordings if role in lines]
        figure.legend(handles=shown, loc="upper center", ncols=3)
        return data_uri(figure)


def _draw_scores(axes: Axes, results: FieldResults, name: str) -> None:
    for role, recording in results.recordings.items():
        if series := recording.objects.get(name):
            frames, scores = _thinned(series)
            per_unit = recording.fps if recording.fps and _is_timed(results) else 1
            marker_size = 4 if len(frames) <= MAX_MARKED_POINTS else 0
            axes.plot(frames / per_unit, scores, linewidth=1, ms=marker_size, **_style(role))
    axes.axhline(results.settings.threshold, color="black", linewidth=0.6)
    axes.set_title(name[:40], size=10, loc="left", y=1)
    axes.locator_params("x", nbins=4)
    axes.set(ylim=(-0.03, 1.03), yticks=(0, 0.5, 1))


def _thinned(series: Series) -> tuple[Floats, Floats]:
    """Means over short runs of a long track, with the line broken where it is out of view."""
    frames, run = np.array(series.frames), math.ceil(len(series.frames) / MAX_POINTS)
    steps = np.diff(frames)
    breaks = np.flatnonzero(steps > run * np.median(steps)) + 1 if len(steps) else steps
    starts = np.union1d(np.arange(0, len(frames), run), breaks)
    counts = np.diff(starts, append=len(frames))
    times, scores = (
        np.insert(np.add.reduceat(values, starts) / counts, starts.searchsorted(breaks), np.nan)
        for values in (frames, series.scores)
    )
    return times, scores


def _is_timed(results: FieldResults) -> bool:
    return all(recording.fps for recording in results.recordings.values())


def _style(role: str) -> dict[str, Any]:
    return line_style("grey" if role == "control" else role, 0) | {"label": role}
