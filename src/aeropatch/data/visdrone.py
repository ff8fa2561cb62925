"""VisDrone: `left,top,width,height,counted,category,truncation,occlusion` in pixels."""

from collections.abc import Sequence
from pathlib import Path

from aeropatch.data.annotations import Annotation, Shape, rectangle
from aeropatch.data.text import Row, is_number
from aeropatch.errors import InputError

CATEGORIES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
"""From 1. Category 0 is an ignored region, and 11, "others", is not scored either."""


def is_visdrone(first: Row) -> bool:
    """Without its last columns, only a box in pixels tells it from a YOLO line."""
    box, tail = first.fields[:4], first.fields[4:]
    if not 2 <= len(tail) <= 4 or not all(map(is_number, tail)):
        return False
    in_pixels = any(is_number(field) and float(field) > 2 for field in box[1:])
    fits = 0 <= float(tail[0]) <= 1 and all(float(field).is_integer() for field in tail[1:])
    return fits and (len(tail) == 4 or in_pixels)


def read_visdrone(rows: Sequence[Row], path: Path) -> Annotation:
    return Annotation(path, [_shape(row) for row in rows], CATEGORIES)


def _shape(row: Row) -> Shape:
    if len(row.fields) < 6:
        raise InputError(f"{row.where}: a VisDrone line needs a box, a score and a category.")
    left, top, width, height, score, category = row.numbers(0, 6)
    if category not in range(12):
        raise InputError(f"{row.where}: VisDrone's categories are 0 to 11, not {category:g}.")
    outline = rectangle(left, top, left + width, top + height)
    if category in (0, 11):
        return Shape(outline, None, ignore=True, crowd=category == 0)
    return Shape(outline, CATEGORIES[int(category) - 1], ignore=score == 0)
