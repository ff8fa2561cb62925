"""Tracks as a file states them, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aeropatch.data.text import parse_number
from aeropatch.errors import InputError

MAX_BOXES = 5_000_000
MAX_FRAME = 100_000_000
UNNAMED_LABEL = "object"
Attributes = tuple[tuple[str, str], ...]
"""Names and values, sorted."""


@dataclass(frozen=True, eq=False)
class Track:
    """One object in each frame where it is in view."""

    id: str | None
    """None for a box that belongs to no track."""
    label: str
    frames: NDArray[np.int64]
    """(N,) counted from 0."""
    boxes: NDArray[np.float64]
    """(N, 5) center x, y, width and height in pixels, and clockwise angle in radians."""
    occluded: NDArray[np.bool_]
    attributes: list[Attributes]
    """For each frame."""


class NamedImage(NamedTuple):
    name: str
    size: tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Tracks:
    """Besides the tracks, whatever the file says of the footage that they were drawn on."""

    path: Path
    tracks: list[Track]
    size: tuple[int, int] | None = None
    first_frame: int | None = None
    last_frame: int | None = None
    source: str | None = None
    """The video's file name."""
    images: Mapping[int, NamedImage] = field(default_factory=dict)
    """By frame, where the file names each picture."""
    skipped: int = 0
    """Points, lines and other shapes without an area."""


def parse_count(value: object, where: str) -> int:
    """A frame's number or an image's side."""
    number = parse_number(value, where)
    if not (number.is_integer() and 0 <= number <= MAX_FRAME):
        raise InputError(f"{where}: expected a whole number from 0 to {MAX_FRAME:,}, not {value}.")
    return int(number)
