"""Tracks and detections drawn onto footage: annotated frames, and a still of each object."""

import base64
import io
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from aeropatch.data.images import preview
from aeropatch.sample import ImageSource, Pixels, Region

DETECTED, MISSED, DETECTION = "#3ddcff", "#ff9a1f", "#ffffff"
MAX_VIDEO_SIDE_PX = 1920
STILL_SIDE_PX = 160
STILL_BOX_SIDES = 2.4
"""Wide enough to show pieces on the ground around the object."""


class Mark(NamedTuple):
    name: str
    corners: NDArray[np.float32]
    """(4, 2) the track's box."""
    score: float
    detected: bool
    found: NDArray[np.float32]
    """(4, 2) the confident detection that fits it best, or NaN."""


def video_size(width: int, height: int) -> tuple[int, int]:
    """At most full HD, and even, as H.264 needs."""
    factor = min(MAX_VIDEO_SIDE_PX / max(width, height), 1)
    return max(int(width * factor) // 2, 1) * 2, max(int(height * factor) // 2, 1) * 2


def annotated_frame(
    image: ImageSource, marks: Sequence[Mark], caption: str, size: tuple[int, int]
) -> Pixels:
    factor = min(size[0] / image.width, size[1] / image.height)
    canvas = Image.new("RGB", size)
    canvas.paste(preview(image, *(max(round(s * factor), 1) for s in (image.width, image.height))))
    pen, text_px = ImageDraw.Draw(canvas), max(max(size) // 100, 10)
    font = _font(text_px)
    for mark in marks:
        _draw_boxes(pen, mark, np.zeros(2), factor)
        (left, top), bottom = mark.corners.min(0) * factor, mark.corners[:, 1].max() * factor
        for y, text in ((top - text_px - 3, mark.name), (bottom + 1, f"{mark.score:.2f}")):
            pen.text((left, y), text, _color(mark), font, stroke_width=1, stroke_fill="black")
    pen.rectangle(pen.textbbox((4, 4), caption, _font(text_px + 2), stroke_width=4), "black")
    pen.text((4, 4), caption, "white", _font(text_px + 2))
    return np.asarray(canvas)


def still_jpeg(image: ImageSource, mark: Mark) -> str:
    """A square around the object, in base64."""
    reach = max(float(np.ptp(mark.corners, axis=0).max()) * STILL_BOX_SIDES / 2, 8)
    size = np.array([image.width, image.height])
    sides = np.minimum(round(2 * reach), size)
    corner = (mark.corners.mean(0) - reach).clip(0, size - sides).astype(int)
    crop = Image.fromarray(image.read(Region(*corner.tolist(), *sides.tolist())))
    crop = ImageOps.pad(crop, (STILL_SIDE_PX, STILL_SIDE_PX), centering=(0, 0))
    _draw_boxes(ImageDraw.Draw(crop), mark, corner, STILL_SIDE_PX / sides.max())
    encoded = io.BytesIO()
    crop.save(encoded, "JPEG", quality=85)
    return base64.b64encode(encoded.getvalue()).decode()


def _draw_boxes(
    pen: ImageDraw.ImageDraw, mark: Mark, origin: NDArray[np.float64], factor: float
) -> None:
    for corners, color, width in ((mark.corners, _color(mark), 2), (mark.found, DETECTION, 1)):
        if np.isfinite(corners).all():
            outline = (corners[[0, 1, 2, 3, 0]] - origin) * factor
            pen.line(outline.ravel().tolist(), color, width)


def _color(mark: Mark) -> str:
    return DETECTED if mark.detected else MISSED


@cache
def _font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)
