"""A patch: the 8-bit pictures of its pieces and where they came from, saved as one PNG."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, PngImagePlugin

from aeropatch.errors import InputError
from aeropatch.files import hash_bytes, hash_values, write_bytes
from aeropatch.schema import Record
from aeropatch.threat import Threat

METADATA_KEY = "aeropatch"
PATCH_FORMAT_VERSION = 1
MAX_PICTURE_PIXELS = 64_000_000
MAX_RECORDED_IMAGES = 40_000
"""Pillow refuses a PNG text chunk over 1 MiB, so hashes are shortened and capped to fit."""
RECORDED_HASH_CHARACTERS = 12
THUMBNAIL_PX = 100
Picture = NDArray[np.uint8]
"""(height, width, 4) RGBA, alpha not premultiplied."""


class Snapshot(Record):
    """The best patch so far, at one moment of a search."""

    seconds: float
    step: int
    validation: float
    """The goal's figure on validation objects: ap50, or the share hidden."""
    thumbnail: str
    """A PNG in base64."""


class Origin(Record):
    """Empty for a picture that aeropatch did not make."""

    threat: Threat | None = None
    target: str | None = None
    detectors: tuple[str, ...] = ()
    recipe: str | None = None
    goal: Literal["ap", "hide"] | None = None
    seed: int | None = None
    steps: int = 0
    seconds: float = 0
    windows_px: tuple[int | None, ...] = ()
    """The window side used for each detector; None for whole images."""
    had_gradient: bool = True
    settings: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it
    seen_images: tuple[str, ...] = ()
    """Shortened content hashes of the images that it was searched or chosen on."""
    history: tuple[Snapshot, ...] = ()

    @property
    def plain_threat(self) -> Threat | None:
        """`threat` without the weather and camera that only the search's options added."""
        added = {"weather": (), "capture": None}
        return self.threat and self.threat.replace(
            **{key: off for key, off in added.items() if self.settings.get(key)}
        )

    def count_seen(self, content_hashes: Sequence[str]) -> int:
        seen = set(self.seen_images)
        return sum(value[:RECORDED_HASH_CHARACTERS] in seen for value in content_hashes)


class _Metadata(Record):
    format_version: int = PATCH_FORMAT_VERSION
    piece_sizes: tuple[tuple[int, int], ...]
    origin: Origin


@dataclass(frozen=True, eq=False)
class Patch:
    """`pieces` follow the order of the threat's pieces."""

    pieces: tuple[Picture, ...]
    origin: Origin = field(default_factory=Origin)

    @property
    def fingerprint(self) -> str:
        return hash_values([(piece.shape, hash_bytes(piece.tobytes())) for piece in self.pieces])

    def sheet(self) -> Image.Image:
        """The pieces stacked from the top, left-aligned. One opaque piece is plain RGB."""
        width = max(piece.shape[1] for piece in self.pieces)
        rows = [np.pad(p, ((0, 0), (0, width - p.shape[1]), (0, 0))) for p in self.pieces]
        stacked = np.concatenate(rows)
        return Image.fromarray(stacked[..., :3] if stacked[..., 3].min() == 255 else stacked)

    def thumbnail(self, longest_px: int = THUMBNAIL_PX) -> str:
        """`sheet` as a PNG in base64, shrunk if it is larger."""
        sheet, encoded = self.sheet(), io.BytesIO()
        sheet.thumbnail((longest_px, longest_px))
        sheet.save(encoded, "PNG")
        return base64.b64encode(encoded.getvalue()).decode()

    def save(self, path: Path | str) -> None:
        sizes = tuple((piece.shape[1], piece.shape[0]) for piece in self.pieces)
        metadata = _Metadata(piece_sizes=sizes, origin=self.origin.replace(history=()))
        text = PngImagePlugin.PngInfo()
        text.add_itxt(METADATA_KEY, metadata.model_dump_json(), zip=True)
        for index, snapshot in enumerate(self.origin.history):
            text.add_itxt(f"{METADATA_KEY}.history.{index}", snapshot.model_dump_json())
        encoded = io.BytesIO()
        self.sheet().save(encoded, "PNG", pnginfo=text)
        write_bytes(Path(path), encoded.getvalue())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """A saved patch, or any picture as a patch of one piece."""
        sheet, text = read_picture(Path(path))
        if METADATA_KEY not in text:
            return cls((sheet,))
        metadata = _read_metadata(text, path)
        widths, heights = zip(*metadata.piece_sizes, strict=True)
        if len(widths) == 1:
            return cls((sheet,), metadata.origin)
        if sheet.shape[:2] != (sum(heights), max(widths)):
            raise InputError(
                f"{path} was resized, so its pieces cannot be found. Use the original."
            )
        rows = np.split(sheet, np.cumsum(heights)[:-1])
        pieces = tuple(row[:, :width].copy() for row, width in zip(rows, widths, strict=True))
        return cls(pieces, metadata.origin)

    def fitted_to(self, threat: Threat) -> Self:
        """One picture for each of the threat's pieces, cut to its mask. A lone one is repeated."""
        pictures = self.pieces * len(threat.pieces) if len(self.pieces) == 1 else self.pieces
        if len(pictures) != len(threat.pieces):
            raise InputError(
                f"The patch has {len(pictures)} pieces but threat {threat.name} has "
                f"{len(threat.pieces)}. Leave out --threat to use the patch's own."
            )
        pieces = tuple(
            _masked(picture, piece.mask) if piece.mask and picture[..., 3].all() else picture
            for picture, piece in zip(pictures, threat.pieces, strict=True)
        )
        return type(self)(pieces, self.origin)


def blank_patch(threat: Threat) -> Patch:
    """Mid-grey pieces of the threat's resolution and shape."""
    grey = np.array([128, 128, 128, 255], dtype=np.uint8)
    pieces = tuple(np.tile(grey, (piece.pixels[1], piece.pixels[0], 1)) for piece in threat.pieces)
    return Patch(pieces).fitted_to(threat)


def read_picture(path: Path) -> tuple[Picture, dict[str, str]]:
    """Any picture as upright 8-bit RGBA, with its text chunks."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PICTURE_PIXELS:
                raise InputError(f"{path} has over {MAX_PICTURE_PIXELS:,} pixels. Shrink it.")
            text = dict(getattr(image, "text", {}))
            upright = ImageOps.exif_transpose(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as a picture: {error}") from error
    if upright.mode.startswith("I;16"):
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.array(upright.convert("RGBA")), text


def _masked(picture: Picture, mask_path: Path) -> Picture:
    mask, _ = read_picture(mask_path)
    shape = mask[..., 3] if mask[..., 3].min() < 255 else mask[..., :3].max(-1)
    alpha = np.asarray(Image.fromarray(shape).resize(picture.shape[1::-1], Image.Resampling.BOX))
    if not np.any(alpha):
        raise InputError(f"{mask_path} cuts away the whole piece. Paint what is printed white.")
    return np.dstack([picture[..., :3], alpha])


def _read_metadata(text: dict[str, str], path: Path | str) -> _Metadata:
    try:
        values = json.loads(text[METADATA_KEY])
        if values["format_version"] > PATCH_FORMAT_VERSION:
            raise InputError(f"{path} was saved by a newer aeropatch. Upgrade to open it.")
        history = (
            value for key, value in text.items() if key.startswith(f"{METADATA_KEY}.history")
        )
        values["origin"]["history"] = [json.loads(snapshot) for snapshot in history]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} has damaged patch metadata. Use an intact copy.") from error
    return _Metadata.parse(values, path)
