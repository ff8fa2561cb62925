"""The colour chart: a grid of swatches between four markers that a photograph is aligned by."""

import numpy as np

from aeropatch.errors import InputError
from aeropatch.printing.pdf import BLACK, Document, Point, Rect
from aeropatch.printing.proof import color_lattice

COLUMNS, ROWS = 12, 18
PITCH_MM = 12
SWATCH_MM = 8
"""Bare paper between the swatches shows the light that falls on each."""
GRID_MM = (COLUMNS * PITCH_MM, ROWS * PITCH_MM)
MARKER_SIDES_MM = (14, 10, 6)
"""A black square, a white one inside it and a black one inside that."""
MARKERS_MM = ((-12, 6), (GRID_MM[0] + 12, 6), (GRID_MM[0] + 12, 210), (-12, 210))
"""Their centers, clockwise, from the grid's top left."""
MIN_PAPER_MM = (200, 270)
INSTRUCTIONS = (
    "aeropatch colour chart. Use the same printer, paper and settings as for the patch.",
    "Photograph it flat, in even light and without glare, with all four corner markers in view.",
    "Then run: aeropatch print --chart-photo PHOTO --out palette.txt",
)


def chart_page(paper_mm: Point) -> Document:
    width, height = sorted(paper_mm)
    if width < MIN_PAPER_MM[0] or height < MIN_PAPER_MM[1]:
        raise InputError("The colour chart does not fit this --paper. Use A4, Letter or larger.")
    document = Document("aeropatch colour chart")
    corner = ((width - GRID_MM[0]) / 2, (height - GRID_MM[1]) / 2 - 8)
    with document.page((width, height), "Colour chart") as page, page.moved(corner):
        for (row, column), (red, green, blue) in zip(
            np.ndindex(ROWS, COLUMNS), color_lattice()[0] / 255, strict=True
        ):
            center = ((column + 0.5) * PITCH_MM, (row + 0.5) * PITCH_MM)
            page.fill(_square(center, SWATCH_MM), (red, green, blue))
        for center in MARKERS_MM:
            for side, color in zip(MARKER_SIDES_MM, (BLACK, (1, 1, 1), BLACK), strict=True):
                page.fill(_square(center, side), color)
        for index, line in enumerate(INSTRUCTIONS):
            page.text(2, GRID_MM[1] + 10 + 5 * index, line)
    return document


def _square(center: Point, side: float) -> Rect:
    return Rect(center[0] - side / 2, center[1] - side / 2, side, side)
