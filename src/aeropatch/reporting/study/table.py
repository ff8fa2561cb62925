"""One form for every table, which the page, Markdown and LaTeX each lay out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aeropatch.metrics.bootstrap import Estimate, mean_of
from aeropatch.metrics.figures import Metric
from aeropatch.results.study import Cell, grouped

METRIC_TITLES: dict[Metric, str] = {
    "ap50": "AP50",
    "ap50_vs_clean": "AP50 against clean detections",
    "hidden": "Share hidden",
    "aorr": "AORR",
}


class Entry(NamedTuple):
    text: str
    detail: str = ""
    """Usually an interval."""
    bold: bool = False
    cells: Sequence[Cell] = ()
    """Those whose examples it leads to."""


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    label_columns: int = 1
    """The leading columns that hold names."""
    metric: Metric | None = None
    """Set where the table is one of a series that differs only in its metric."""


def labels(*texts: object) -> list[Entry]:
    return [Entry(str(text)) for text in texts]


def estimated(estimate: Estimate | None, signed: bool = False) -> Entry:
    if estimate is None:
        return Entry("-")
    style, interval = "{:+z.3f}" if signed else "{:z.3f}", estimate.interval
    return Entry(style.format(estimate.value), " to ".join(map(style.format, interval or ())))


def averaged(cells: Sequence[Cell], metric: Metric) -> Entry:
    """Their mean, with the standard deviation over seeds where there are several."""
    measured = [cell for cell in cells if cell.measurement]
    if not measured:
        return Entry("failed" if cells else "-", cells=cells)
    entry = estimated(mean_of(cell.estimate(metric) for cell in measured))
    seeds = grouped(measured, "seed").values()
    values = [np.mean([cell.estimate(metric).value for cell in own]) for own in seeds]
    spread = f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
    lost = f" ({len(cells) - len(measured)} failed)" if len(measured) < len(cells) else ""
    return Entry(entry.text + spread + lost, entry.detail, cells[0].access == "white-box", cells)
