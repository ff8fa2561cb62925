"""The report of a hardening: each threat's audits, before and after."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from aeropatch.reporting.figures import COLORS, chart, data_uri
from aeropatch.reporting.page import write_page
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.hardening import Comparison, Hardening, audit_folders
from aeropatch.results.storage import REPORT_FILE

BAR_WIDTH = 0.38


def write_hardening_report(folder: Path) -> None:
    """Write report.html from the results.json in `folder` and those of its audits."""
    results = Hardening.load(folder)
    sections = [_section(folder, *pair) for pair in enumerate(results.comparisons)]
    write_page(folder / REPORT_FILE, "hardening.html", results=results, sections=sections)


def _section(folder: Path, index: int, comparison: Comparison) -> dict[str, object]:
    names = audit_folders(index)
    before, after = (Evaluation.load(folder / name) for name in names)
    return {
        "comparison": comparison,
        "audits": [("Before", names.before, before), ("After", names.after, after)],
        "chart": _chart(before, after),
    }


def _chart(before: Evaluation, after: Evaluation) -> str:
    with chart(10.6, 3.2) as figure:
        left, right = figure.subplots(1, 2)
        _draw_bars(left, before, after, "ap50", "AP50")
        _draw_bars(right, before, after, "hidden", "Share hidden")
        figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return data_uri(figure)


def _draw_bars(axes: Axes, before: Evaluation, after: Evaluation, metric: str, title: str) -> None:
    names = [name for name in before.boards if name in after.boards]
    places = np.arange(len(names))
    for side, (label, audit) in enumerate((("before", before), ("after", after))):
        heights = [getattr(audit.boards[name].figures, metric) for name in names]
        at = places + (side - 0.5) * BAR_WIDTH
        bars = axes.bar(at, heights, BAR_WIDTH, label=label, color=COLORS[side])
        axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.set_xticks(places, [name.replace(" as ", "\nas ") for name in names])
    axes.set(ylabel=title, ylim=(0, 1.08))
    axes.grid(visible=False, axis="x")
