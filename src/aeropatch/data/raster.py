"""TIFF, JPEG 2000 and 16-bit images, read one window at a time through GDAL."""

import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from aeropatch.data import limits
from aeropatch.data.ground import Ground
from aeropatch.data.images import ImageFile, unreadable
from aeropatch.sample import Pixels, Region

BLOCK_CACHE_BYTES = 256 * limits.MIB
_COLORS = ("red", "green", "blue")
_PROBES_A_SIDE, _PROBE_PX = 8, 128
_BRIGHT_PERCENTILE = 99.9
_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class Raster(ImageFile):
    driver: str
    bands: tuple[int, ...]
    """The red, green and blue bands, or the only one, counted from 1."""
    ground: Ground | None
    assumptions: tuple[str, ...]
    """How its values become 8-bit RGB, as sentences for `Tally.add`."""

    def read(self, region: Region | None = None) -> Pixels:
        region = region or Region(0, 0, self.width, self.height)
        _require_decodable(region.width * region.height, self.path)
        return self._colors(window=Window(*region))

    def reduced(self, width: int, height: int) -> Pixels:
        """Every few pixels, from the file's overviews where it has them."""
        shape = len(self.bands), min(4 * height, self.height), min(4 * width, self.width)
        return self._colors(out_shape=shape)

    def _colors(self, **selection: object) -> Pixels:
        with self._opened() as file:
            values = file.read(self.bands, **selection)
            if file.colorinterp[0].name == "palette":
                return np.asarray(_palette(file).take(values[0], axis=0, mode="clip"))
            if values.dtype != np.uint8 or "NBITS" in file.tags(1, "IMAGE_STRUCTURE"):
                values = _to_bytes(values, file.nodata, self._white)
        colors = np.broadcast_to(values, (3, *values.shape[1:]))
        return np.ascontiguousarray(colors.transpose(1, 2, 0))

    @cached_property
    def _white(self) -> float:
        """The value shown as 255. One for the whole image, so that windows agree at their seams."""
        with self._opened() as file:
            if file.dtypes[0] == "uint8":
                return float(2 ** int(file.tags(1, "IMAGE_STRUCTURE")["NBITS"]) - 1)
            probes = (file.read(self.bands, window=window) for window in self._probe_windows())
            values = np.concatenate([probe[_valid(probe, file.nodata)] for probe in probes])
        return _full_scale(values)

    def _probe_windows(self) -> Iterator[Window]:
        across, down = (
            max(side // _PROBES_A_SIDE, _PROBE_PX) for side in (self.width, self.height)
        )
        for top in range(0, self.height, down):
            for left in range(0, self.width, across):
                yield Window(left, top, _PROBE_PX, _PROBE_PX).crop(self.height, self.width)

    @contextmanager
    def _opened(self) -> Iterator[DatasetReader]:
        with _gdal(self.path):
            yield _kept_open(self, os.getpid())


def open_raster(path: Path, driver: str) -> Raster:
    """The driver is fixed, so that a disguised file cannot make GDAL open other files."""
    with _gdal(path), rasterio.open(path, driver=driver) as file:
        limits.require_at_most(
            file.width * file.height, limits.MAX_RASTER_PIXELS, "pixels", path, "Cut it into parts."
        )
        _require_decodable(math.prod(file.block_shapes[0]) * max(file.count // 4, 1), path)
        if file.dtypes[0].startswith("complex"):
            raise unreadable(path, "its pixels are complex numbers")
        placed = file.crs and not file.transform.is_identity and not file.transform.is_degenerate
        ground = Ground(file.crs, file.transform) if placed else None
        bands = _color_bands(file)
        return Raster(path, file.width, file.height, driver, bands, ground, _assumed(file, bands))


@contextmanager
def _gdal(path: Path) -> Iterator[None]:
    # GDAL's own cache limit is 5% of the machine's memory, and its handles are not thread-safe.
    settings = {"GDAL_CACHEMAX": BLOCK_CACHE_BYTES, "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}
    try:
        with _lock, rasterio.Env(**settings), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            yield
    except (RasterioError, ValueError) as error:
        raise unreadable(path, error.__cause__ or error) from error


@lru_cache(maxsize=4)
def _kept_open(raster: Raster, process_id: int) -> DatasetReader:
    """An open file keeps its decoded blocks. A forked process must not share the handle."""
    return rasterio.open(raster.path, driver=raster.driver)


def _require_decodable(pixels: int, path: Path) -> None:
    fix = "Save it as a tiled GeoTIFF, and read it in windows."
    limits.require_at_most(pixels, limits.MAX_DECODED_PIXELS, "pixels in one piece", path, fix)


def _color_bands(file: DatasetReader) -> tuple[int, ...]:
    described = [(text or "").strip().lower() for text in file.descriptions]
    for names in (described, [meaning.name for meaning in file.colorinterp]):
        if all(color in names for color in _COLORS):
            return tuple(names.index(color) + 1 for color in _COLORS)
    return (1, 2, 3) if file.count >= 3 else (1,)


def _assumed(file: DatasetReader, bands: tuple[int, ...]) -> tuple[str, ...]:
    sentences = []
    if file.dtypes[0] != "uint8":
        sentences.append(f"Scaled {{}} from {file.dtypes[0]} to 8 bits")
    if sum(meaning.name != "alpha" for meaning in file.colorinterp) > len(bands):
        shown = "bands {}, {} and {} as RGB".format(*bands) if len(bands) == 3 else "band 1 as grey"
        sentences.append(f"Read {shown} in {{}} of {file.count} bands")
    return tuple(sentences)


def _palette(file: DatasetReader) -> Pixels:
    return np.array([color[:3] for _, color in sorted(file.colormap(1).items())], dtype=np.uint8)


def _valid(values: NDArray[Any], nodata: float | None) -> NDArray[np.bool_]:
    """One band at the nodata value, as in a saturated pixel, is still data."""
    valid: NDArray[np.bool_] = np.isfinite(values)
    return valid if nodata is None else valid & (values != nodata).any(0)


def _full_scale(values: NDArray[Any]) -> float:
    """The top of the smallest bit depth that holds all but the brightest glints."""
    bright = float(np.percentile(values, _BRIGHT_PERCENTILE)) if values.any() else 0
    if values.dtype.kind == "f" and bright <= 1.5:
        return 1
    if values.dtype == np.uint16 and not (values % 257).any():
        return 65535
    return float(2 ** max(math.ceil(math.log2(max(bright, 0) + 1)), 8) - 1)


def _to_bytes(values: NDArray[Any], nodata: float | None, white: float) -> NDArray[np.uint8]:
    scaled = np.where(_valid(values, nodata), values, 0).clip(0, None).astype(np.float32)
    scaled *= 255 / white
    return scaled.round(out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
