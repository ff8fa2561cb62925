"""Image files, opened by their headers alone and decoded on demand."""

import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile as Reader
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from aeropatch.data import limits
from aeropatch.errors import InputError
from aeropatch.files import hash_file
from aeropatch.sample import ImageSource, Pixels, Region

KEPT_IMAGES, KEPT_PIXELS = 4, 128_000_000
"""Decoded images stay in memory for their next region, up to these limits; the last always does."""

_READERS: dict[bytes, type[Reader]] = {
    b"\xff\xd8": JpegImageFile,
    b"\x89P": PngImageFile,
    b"BM": BmpImageFile,
    b"RI": WebPImageFile,
    b"II": TiffImageFile,
    b"MM": TiffImageFile,
}
_JPEG_2000 = (b"\x00\x00\x00\x0cjP", b"\xff\x4f")
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, struct.error)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_kept: dict["Photo", Image.Image] = {}
_kept_lock, _header_lock = threading.Lock(), threading.Lock()


@dataclass(frozen=True, eq=False)
class ImageFile(ABC):
    path: Path
    width: int
    height: int

    @cached_property
    def content_hash(self) -> str:
        return hash_file(self.path)

    @abstractmethod
    def read(self, region: Region | None = None) -> Pixels: ...

    @abstractmethod
    def reduced(self, width: int, height: int) -> Pixels:
        """The whole image, cheaply, at any size from about this one up."""


@dataclass(frozen=True, eq=False)
class Photo(ImageFile):
    """An 8-bit image in a format that can only be decoded whole. Alpha is dropped."""

    reader: type[Reader]
    orientation: int
    """EXIF's code: 1 is upright, and 5 to 8 swap width and height."""

    def read(self, region: Region | None = None) -> Pixels:
        if region is None or region == (0, 0, self.width, self.height):
            return np.asarray(self._decode())
        left, top, width, height = region
        return np.asarray(self._kept_decoded().crop((left, top, left + width, top + height)))

    def reduced(self, width: int, height: int) -> Pixels:
        # Threads take turns with large images, so that their memory does not add up.
        with _kept_lock if self.width * self.height > KEPT_PIXELS // 4 else nullcontext():
            image = self._decode(at_least_px=max(width, height))
            factor = min(image.width // width, image.height // height) // 2
            return np.asarray(image.reduce(factor) if factor > 1 else image)

    def _decode(self, at_least_px: int | None = None) -> Image.Image:
        with _decoding(self.path), self.path.open("rb") as file:
            image: Image.Image = _header(self.reader, file)
            if at_least_px:
                image.draft(None, (at_least_px, at_least_px))
            image.load()
        image.info.pop("transparency", None)
        image = image if image.mode == "RGB" else image.convert("RGB")
        turn = _UPRIGHT.get(self.orientation)
        return image if turn is None else image.transpose(turn)

    def _kept_decoded(self) -> Image.Image:
        with _kept_lock:
            image = _kept.pop(self, None)
            room = KEPT_PIXELS - self.width * self.height
            while _kept and (
                len(_kept) >= KEPT_IMAGES or sum(old.width * old.height for old in _kept) > room
            ):
                del _kept[next(iter(_kept))]
            _kept[self] = self._decode() if image is None else image
            return _kept[self]


def open_image(path: Path) -> ImageSource:
    """The file's contents decide how it is read, not its suffix."""
    with _decoding(path), path.open("rb") as file:
        start = file.read(32)
    reader = _READERS.get(start[:2])
    if start.startswith(_JPEG_2000):
        return _open_raster(path, "JP2OpenJPEG")
    if reader is None:
        raise unreadable(path, "it is not a JPEG, PNG, TIFF, BMP, WebP or JPEG 2000 file")
    if reader is PngImageFile and start[24:25] == b"\x10":  # 16 bits a channel
        return _open_raster(path, "PNG")
    if reader is TiffImageFile and not _is_turned_tiff(path):
        return _open_raster(path, "GTiff")
    return _open_photo(path, reader)


def preview(image: ImageSource, width: int, height: int) -> Image.Image:
    """The whole image, resized to exactly this size."""
    pixels = image.reduced(width, height) if hasattr(image, "reduced") else image.read()
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)


def unreadable(path: Path, cause: object) -> InputError:
    return InputError(
        f"Cannot read the image {path}: {str(cause).rstrip('.')}. Replace or remove it."
    )


def _open_photo(path: Path, reader: type[Reader]) -> Photo:
    with _decoding(path), _header(reader, path) as header:
        width, height = header.size
        # Pillow turns a TIFF upright by itself.
        orientation = 1 if reader is TiffImageFile else _orientation(header)
    fix = "Save it as a tiled GeoTIFF, which is read in windows."
    limits.require_at_most(width * height, limits.MAX_DECODED_PIXELS, "pixels", path, fix)
    size = (height, width) if orientation >= 5 else (width, height)
    return Photo(path, *size, reader, orientation)


def _header(reader: type[Reader], file: Path | BinaryIO) -> Reader:
    """Without Pillow's own pixel limit, which is below real scenes. Ours apply instead."""
    with _header_lock:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return reader(file)
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _open_raster(path: Path, driver: str) -> ImageSource:
    from aeropatch.data.raster import open_raster

    return open_raster(path, driver)


def _is_turned_tiff(path: Path) -> bool:
    """GDAL ignores the orientation that cameras and scanners record."""
    with suppress(*_DECODING_ERRORS), _header(TiffImageFile, path) as header:
        return _orientation(header) > 1
    return False


def _orientation(header: Image.Image) -> int:
    with suppress(*_DECODING_ERRORS):
        # The base method, because a PNG's own decodes every pixel first.
        code = Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)
        return int(code) if code in _UPRIGHT else 1
    return 1


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except _DECODING_ERRORS as error:
        raise unreadable(path, getattr(error, "strerror", None) or error) from error
