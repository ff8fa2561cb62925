"""How large each piece is printed, where it lies on the object, and which sheets cover it."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aeropatch.errors import InputError
from aeropatch.patch import Patch, Picture
from aeropatch.printing.pdf import Point, Rect
from aeropatch.settings.printing import PrintSettings, lengths_mm, reduction
from aeropatch.threat import Piece, Threat

MAX_SHEETS = 2000
MIN_SIDE_MM = 0.5
MAX_OUTLINE_EDGES = 200_000
NOTICEABLE_STRETCH = 1.15
CAR_MM = (4500.0, 1800.0)
"""Stands for the object in the placement drawing, where nothing gives its size."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PrintedPiece:
    name: str
    picture: Picture
    """Alpha is 0 or 255: paper is either there or cut away."""
    size_mm: Point
    """As printed."""
    center_mm: Point = (0, 0)
    """From the object's center, at the print's scale."""
    angle_deg: float = 0

    @cached_property
    def is_shaped(self) -> bool:
        return not self.picture[..., 3].all()

    def pixels_under(self, area: Rect) -> tuple[Picture, Rect]:
        """The whole pixels that reach into an area of the piece, and the area that they cover."""
        rows, columns = self.picture.shape[:2]
        width, height = self.size_mm[0] / columns, self.size_mm[1] / rows
        left, top = max(int(area.left / width), 0), max(int(area.top / height), 0)
        right, bottom = math.ceil(area.right / width), math.ceil(area.bottom / height)
        part = self.picture[top:bottom, left:right]
        return part, Rect(left * width, top * height, part.shape[1] * width, len(part) * height)


class Layout(NamedTuple):
    title: str
    scale: str
    pieces: list[PrintedPiece]
    threat: Threat | None
    object_mm: Point
    """The object's box, at the print's scale."""


class Tile(NamedTuple):
    row: int
    column: int
    area: Rect
    """The part of the piece that the sheet shows."""

    @property
    def name(self) -> str:
        return f"R{self.row + 1}C{self.column + 1}"


def lay_out(patch: Patch, threat: Threat | None, settings: PrintSettings, title: str) -> Layout:
    """`patch` is already fitted to `threat`. Errors name it by `title`."""
    specs = threat.pieces if threat else (None,) * len(patch.pieces)
    pairs = list(zip(patch.pieces, specs, strict=True))
    sizes = [_true_size_mm(picture, spec, settings, title) for picture, spec in pairs]
    object_mm, shrink = _object_mm(threat, sizes[0], settings), reduction(settings.scale)
    pieces = []
    for (picture, spec), (width, height) in zip(pairs, sizes, strict=True):
        if min(width, height) / shrink < MIN_SIDE_MM:
            raise InputError(f"{title} would print under 0.5 mm across. Check --size and --scale.")
        spec = spec or Piece(area_share=1)
        x, y = (np.multiply(spec.offset, object_mm) + np.multiply(spec.offset_m, 1000)) / shrink
        size = (width / shrink, height / shrink)
        pieces.append(PrintedPiece(spec.name, _cut(picture, title), size, (x, y), spec.angle_deg))
    small_object = (object_mm[0] / shrink, object_mm[1] / shrink)
    return Layout(title, settings.scale, pieces, threat, small_object)


def count_tiles(size_mm: Point, window_mm: Point, overlap_mm: float) -> tuple[int, int]:
    """The columns and rows of overlapping windows that cover a piece."""
    columns, rows = (
        max(math.ceil((side - overlap_mm) / (window - overlap_mm) - 1e-9), 1)
        for side, window in zip(size_mm, window_mm, strict=True)
    )
    return columns, rows


def tiles_of(piece: PrintedPiece, window_mm: Point, overlap_mm: float) -> list[Tile]:
    """Row by row, without the tiles that are cut away altogether."""
    columns, rows = count_tiles(piece.size_mm, window_mm, overlap_mm)
    tiles = []
    for row, column in np.ndindex(rows, columns):
        left, top = column * (window_mm[0] - overlap_mm), row * (window_mm[1] - overlap_mm)
        width = min(window_mm[0], piece.size_mm[0] - left)
        area = Rect(left, top, width, min(window_mm[1], piece.size_mm[1] - top))
        if piece.pixels_under(area)[0][..., 3].any():
            tiles.append(Tile(row, column, area))
    return tiles


def _true_size_mm(
    picture: Picture, spec: Piece | None, settings: PrintSettings, title: str
) -> Point:
    drawn = (spec.size_m or spec.pixels) if spec else (picture.shape[1], picture.shape[0])
    aspect = drawn[0] / drawn[1]
    if settings.size:
        width, height, *_ = (*lengths_mm(settings.size), lengths_mm(settings.size)[0] / aspect)
        if abs(math.log(width / height / aspect)) > math.log(NOTICEABLE_STRETCH):
            log.warning("--size %s stretches %s. A lone width keeps it.", settings.size, title)
        return width, height
    if spec and spec.size_m:
        return spec.size_m[0] * 1000, spec.size_m[1] * 1000
    if spec and spec.area_share and settings.object_size:
        side = math.sqrt(spec.area_share * math.prod(_box_mm(settings.object_size)))
        return side * math.sqrt(aspect), side / math.sqrt(aspect)
    other_way = ", or the object's box with --object-size 36x34m" if spec else ""
    raise InputError(f"{title} has no size in metres. Give one with --size 1189x841mm{other_way}.")


def _box_mm(text: str) -> Point:
    lengths = lengths_mm(text)
    return lengths[0], lengths[-1]


def _object_mm(threat: Threat | None, first_piece_mm: Point, settings: PrintSettings) -> Point:
    if settings.object_size:
        return _box_mm(settings.object_size)
    if threat and (share := threat.pieces[0].area_share):
        side = math.sqrt(math.prod(first_piece_mm) / share)
        return side, side
    length = threat.object_length_m * 1000 if threat and threat.object_length_m else CAR_MM[0]
    return length, length * CAR_MM[1] / CAR_MM[0]


def _cut(picture: Picture, title: str) -> Picture:
    kept = picture[..., 3] >= 128
    if not kept.any():
        raise InputError(f"{title} has a piece that is transparent all over. Make it opaque.")
    if sum(np.count_nonzero(np.diff(kept, axis=axis)) for axis in (0, 1)) > MAX_OUTLINE_EDGES:
        raise InputError(f"{title} has a shape too intricate to cut out. Simplify its alpha.")
    return np.dstack([picture[..., :3], kept * np.uint8(255)])
