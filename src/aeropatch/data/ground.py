"""Where a raster's pixels lie on the Earth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio import Affine, Env, warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS

from aeropatch.errors import InputError

_LONGITUDE_LATITUDE = "EPSG:4326"
_EARTH_CENTERED = "EPSG:4978"
_OFF_THE_EARTH = 1e12
Coordinates = NDArray[np.float64]
Points = NDArray[np.float64]
"""(N, 2) x, y."""


@dataclass(frozen=True)
class Ground:
    crs: CRS
    transform: Affine
    """From pixels to map coordinates."""

    def pixel_size_m(self, x: float, y: float) -> tuple[float, float] | None:
        """The true width and height of the pixel at x, y, whatever the map's units and stretch."""
        xs, ys = _mapped(self.transform, np.array([x, x + 1, x]), np.array([y, y, y + 1]))
        try:
            with Env():
                points = np.array(warp.transform(self.crs, _EARTH_CENTERED, xs, ys, [0, 0, 0])).T
        except (CPLE_BaseError, ValueError):
            return None
        width_m, height_m = np.linalg.norm(points[1:] - points[0], axis=1).tolist()
        return (width_m, height_m) if 0 < width_m * height_m < np.inf else None

    def to_pixels(self, points: Points, crs: str | None, source: Path) -> Points:
        """Without a `crs`, points are longitude and latitude, unless too large for that."""
        if crs is None and (np.abs(points) <= (360, 90)).all():
            crs = _LONGITUDE_LATITUDE
        xs, ys = points.clip(-_OFF_THE_EARTH, _OFF_THE_EARTH).T
        try:
            with Env():
                if crs is not None:
                    xs, ys = np.array(warp.transform(_named_crs(crs), self.crs, xs, ys))
        except (CPLE_BaseError, ValueError) as error:
            raise InputError(
                f"{source}: its coordinates cannot be converted from {crs}: {error}. "
                "Export it in EPSG:4326, or in the image's coordinate system."
            ) from error
        return np.stack(_mapped(~self.transform, xs, ys), axis=1)


def _mapped(by: Affine, xs: Coordinates, ys: Coordinates) -> tuple[Coordinates, Coordinates]:
    return by.a * xs + by.b * ys + by.c, by.d * xs + by.e * ys + by.f


def _named_crs(name: str) -> CRS:
    # Only by code: GDAL would open a file or address that was given as a name.
    code = name.replace("/", ":").rpartition(":")[2]
    if code.upper() == "CRS84":
        return CRS.from_string(_LONGITUDE_LATITUDE)
    return CRS.from_authority("ESRI" if "ESRI" in name.upper() else "EPSG", int(code))
