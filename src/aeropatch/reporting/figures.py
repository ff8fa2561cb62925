"""One colour-blind-safe style for every chart, and its output as SVG or PDF."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure

COLORS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's palette."""
MARKERS = "os^DvP"
_BASELINES = {
    "clean": {"color": "#111111", "linestyle": "-", "marker": "."},
    "grey": {"color": "#777777", "linestyle": "--", "marker": "x"},
    "noise": {"color": "#999999", "linestyle": ":", "marker": "+"},
}
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 5,
    "svg.fonttype": "none",
    "svg.hashsalt": "aeropatch",
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


@contextmanager
def chart(width_in: float = 5.2, height_in: float = 3.6) -> Iterator[Figure]:
    """A figure to draw and encode inside the block, where the style applies."""
    with matplotlib.rc_context(_STYLE):
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def line_style(name: str, index: int) -> dict[str, Any]:
    """Clean and the controls are neutral; the `index`-th other series gets a colour and marker."""
    own = {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}
    return {"label": name, **_BASELINES.get(name.split(" as ")[0], own)}


def encoded(figure: Figure, kind: Literal["svg", "pdf"]) -> bytes:
    """Undated, so that equal results give equal files."""
    output = io.BytesIO()
    figure.savefig(
        output, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None}
    )
    return output.getvalue()


def data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(encoded(figure, "svg")).decode()
