"""The charts of an evaluation, each drawn on given axes."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aeropatch.metrics.figures import Scoreboard
from aeropatch.metrics.precision import RECALL_POINTS
from aeropatch.reporting.figures import line_style
from aeropatch.results.evaluation import CLEAN, CONTROLS, Evaluation, SweepPoint

SIZE_BINS = 5
MIN_OBJECTS_PER_BIN = 15
_AXIS_TITLES = {
    "gamut": "Printer gamut loss",
    "placement_error": "Misplacement (object sizes)",
    "view_angle_deg": "Viewing angle (°)",
    "altitude": "Altitude (multiple)",
    "optical_blur_px": "Optical blur (px)",
    "motion_blur_px": "Motion blur (px)",
    "shadow": "Shadow depth",
    "exposure_ev": "Exposure (EV)",
    "sensor_noise": "Sensor noise",
    "jpeg_quality": "JPEG quality",
}


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each condition's line, with colours spent on patches only."""
    found, colors = {}, itertools.count()
    for name in names:
        neutral = name.split(" as ")[0] in (CLEAN, *CONTROLS)
        found[name] = line_style(name, 0 if neutral else next(colors))
    return found


def draw_precision(axes: Axes, boards: Mapping[str, Scoreboard]) -> None:
    for name, style in styles(boards).items():
        axes.plot(RECALL_POINTS, boards[name].curve.precisions(), markevery=10, **style)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))


def draw_sizes(axes: Axes, evaluation: Evaluation) -> None:
    """Bins hold about equal numbers of objects."""
    sizes = np.concatenate([image.sizes_px for image in evaluation.images])
    count = int(np.clip(len(sizes) // MIN_OBJECTS_PER_BIN, 1, SIZE_BINS))
    bins = np.array_split(np.argsort(sizes, kind="stable"), count)
    for name, style in styles(evaluation.boards).items():
        axes.plot([1 - evaluation.boards[name].missed[rows].mean() for rows in bins], **style)
    labels = [f"{sizes[rows].min():.0f}-{sizes[rows].max():.0f}" for rows in bins]
    axes.set_xticks(range(count), labels)
    axes.set(xlabel="Object size (px)", ylabel="Share found", ylim=(0, 1.02))


def draw_sweep(figure: Figure, points: Sequence[SweepPoint]) -> None:
    grid = figure.subplots(2, len(_AXIS_TITLES) // 2, sharey=True)
    for axes, (axis, title) in zip(grid.flat, _AXIS_TITLES.items(), strict=True):
        along = [point for point in points if point.axis == axis]
        for name, style in styles(along[0].conditions).items():
            axes.plot([p.level for p in along], [p.conditions[name].ap50 for p in along], **style)
        axes.set(xlabel=title, ylim=(0, 1.02))
    figure.supylabel("AP50", fontsize=10)
    add_legend(figure)


def add_legend(figure: Figure) -> None:
    lines = figure.axes[0].get_lines()
    # Labels are passed explicitly, or matplotlib would drop names that start with an underscore.
    labels = [str(line.get_label()) for line in lines]
    columns = max(int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, labels)))), 1)
    figure.legend(lines, labels, loc="outside upper center", ncols=columns)
