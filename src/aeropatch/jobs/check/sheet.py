"""A contact sheet: a spread of images with their labels and any detections."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from aeropatch import distributed
from aeropatch.data import Dataset
from aeropatch.data.images import preview
from aeropatch.errors import InputError
from aeropatch.files import atomic_path
from aeropatch.jobs.check.census import spread
from aeropatch.sample import Sample
from aeropatch.workspace import claim_file

MOST_IMAGES, MOST_COLUMNS = 24, 4
CELL_PX, CAPTION_PX, GAP_PX = 480, 22, 6
COLORS = {"label": "#00e5ff", "ignored": "#c0c0c0", "detection": "#ff9100"}
_BACKGROUND, _TEXT, _SUSPECT = "#1b1b1b", "#f0f0f0", "#ff6b6b"
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
Corners = NDArray[np.float32]


def path_for(out: Path) -> Path:
    """`out` names the picture, or a folder for it."""
    if out.suffix.lower() in _FORMATS:
        return out
    if out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(f"--out is {out}, but a contact sheet needs a .png, a .jpg or a folder.")
    return out / "contact-sheet.png"


def save(
    dataset: Dataset, detections: Mapping[str, Corners], suspects: Sequence[str], path: Path
) -> Path:
    """`suspects` come first, in up to half of the cells."""
    shown = [sample for sample in dataset.samples if not detections or sample.name in detections]
    first = spread([sample for sample in shown if sample.name in suspects], MOST_IMAGES // 2)
    rest = spread([sample for sample in shown if sample not in first], MOST_IMAGES - len(first))
    cells = [_cell(s, detections.get(s.name), s.name in suspects) for s in (*first, *rest)]
    with claim_file(path, {"data": dataset.fingerprint}):
        if distributed.is_leader():
            with atomic_path(path) as scratch:
                _grid(cells).save(scratch, _FORMATS[path.suffix.lower()], quality=90)
    return path


def _grid(cells: Sequence[Image.Image]) -> Image.Image:
    columns = min(len(cells), MOST_COLUMNS)
    across, down = CELL_PX + GAP_PX, max(cell.height for cell in cells) + GAP_PX
    size = columns * across + GAP_PX, math.ceil(len(cells) / columns) * down + CAPTION_PX + GAP_PX
    sheet = Image.new("RGB", size, _BACKGROUND)
    for index, (name, color) in enumerate(COLORS.items()):
        ImageDraw.Draw(sheet).text((GAP_PX + 80 * index, GAP_PX), name, color, _font())
    for index, cell in enumerate(cells):
        row, column = divmod(index, columns)
        sheet.paste(cell, (GAP_PX + column * across, CAPTION_PX + GAP_PX + row * down))
    return sheet


def _cell(sample: Sample, detections: Corners | None, suspect: bool) -> Image.Image:
    image, labels = sample.image, sample.labels
    scale = CELL_PX / max(image.width, image.height)
    picture = preview(image, math.ceil(image.width * scale), math.ceil(image.height * scale))
    outlines = {"ignored": labels.corners[labels.ignore], "label": labels.corners[~labels.ignore]}
    if detections is not None:
        outlines["detection"] = detections
    for kind, boxes in outlines.items():
        for corners in (boxes * scale).clip(-CELL_PX, 2 * CELL_PX).tolist():
            # Labels are drawn wider, so that they show under a detection in the same place.
            width = 1 if kind == "detection" else 2
            ImageDraw.Draw(picture).line([*corners, corners[0]], COLORS[kind], width)
    cell = Image.new("RGB", (CELL_PX, picture.height + CAPTION_PX), _BACKGROUND)
    cell.paste(picture, (0, CAPTION_PX))
    caption = f"{sample.name[-52:]}  ({len(labels)})"
    ImageDraw.Draw(cell).text((0, 3), caption, _SUSPECT if suspect else _TEXT, _font())
    return cell


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14)
