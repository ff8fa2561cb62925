"""Reads the printed colours off a photograph of the colour chart."""

import logging
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from rasterio import features

from aeropatch.errors import InputError
from aeropatch.patch import read_picture
from aeropatch.printing import chart
from aeropatch.printing.proof import color_lattice
from aeropatch.sample import Pixels

Floats = NDArray[np.float64]
WORKING_SIDE_PX = 1600
SAMPLES_PER_MM = 4
PAPER_LEVEL = 240
"""A photograph has no absolute brightness, so bare paper is taken to be this neutral grey."""
MIN_MARKER_AREA_PX = 150
MIN_AGREEMENT = 0.6
"""The least correlation between the colours that were sent and those that were read."""
CLIPPED_LEVEL = 254
MAX_CLIPPED_SHARE = 0.25
"""A sixth of the chart's values are at full brightness by design."""
log = logging.getLogger(__name__)


def read_chart(path: Path) -> Pixels:
    """(1, 216, 3): how `color_lattice` printed, with the light's colour and slope divided out."""
    photo = Image.fromarray(read_picture(path)[0][..., :3])
    photo.thumbnail((WORKING_SIDE_PX, WORKING_SIDE_PX))
    markers = _find_markers(photo, path)
    readings = [_sample(photo, np.roll(markers, turn, axis=0)) for turn in range(4)]
    swatches, paper = max(readings, key=lambda reading: _agreement(*reading))
    if _agreement(swatches, paper) < MIN_AGREEMENT:
        raise InputError(
            f"The colours in {path} are not the chart's. Photograph it flat, whole and in colour."
        )
    if (swatches >= CLIPPED_LEVEL).mean() > MAX_CLIPPED_SHARE:
        raise InputError(f"{path} is overexposed. Photograph the chart with less exposure.")
    if (paper >= CLIPPED_LEVEL).mean() > 0.5:
        log.warning("The paper in %s is pure white, so colours may read too light.", path)
    return (swatches / paper * PAPER_LEVEL).round().clip(0, 255).astype(np.uint8)[None]


def _find_markers(photo: Image.Image, path: Path) -> Floats:
    """(4, 2) centers, clockwise."""
    grey = photo.convert("L")
    surroundings = np.asarray(grey.filter(ImageFilter.BoxBlur(max(grey.size) // 24)))
    dark = np.asarray(grey.filter(ImageFilter.BoxBlur(1))) < 0.75 * surroundings
    outlines = (shape["coordinates"] for shape, _ in features.shapes(dark.view(np.uint8), dark))
    rings = [ring for outline in outlines if (ring := _marker_ring(outline, dark))]
    if len(rings) != 4:
        raise InputError(
            f"{path} shows {len(rings)} of the colour chart's 4 corner markers. Photograph one "
            "chart from `aeropatch print --chart`, in focus and filling most of the picture."
        )
    centers = shapely.get_coordinates(shapely.centroid(rings))
    x, y = (centers - centers.mean(0)).T
    return np.asarray(centers[np.argsort(np.arctan2(y, x))], dtype=np.float64)


def _marker_ring(
    outline: list[list[tuple[float, float]]], dark: NDArray[np.bool_]
) -> shapely.Polygon | None:
    """The outside of a dark shape, if it has one large hole with a dark core at its center."""
    if len(outline) < 2 or (outside := shapely.Polygon(outline[0])).area < MIN_MARKER_AREA_PX:
        return None
    hole = max(map(shapely.Polygon, outline[1:]), key=lambda shape: shape.area)
    center = outside.centroid
    designed_share = (chart.MARKER_SIDES_MM[1] / chart.MARKER_SIDES_MM[0]) ** 2
    fits = abs(hole.area / outside.area - designed_share) < 0.2
    concentric = center.distance(hole.centroid) < 0.08 * outside.area**0.5
    solid = outside.area > 0.8 * outside.convex_hull.area
    return outside if fits and concentric and solid and dark[int(center.y), int(center.x)] else None


def _sample(photo: Image.Image, markers: Floats) -> tuple[Floats, Floats]:
    """(216, 3) each: the middle of every swatch, and the paper around it."""
    size = (chart.GRID_MM[0] * SAMPLES_PER_MM, chart.GRID_MM[1] * SAMPLES_PER_MM)
    mapping = _perspective(np.array(chart.MARKERS_MM, dtype=np.float64) * SAMPLES_PER_MM, markers)
    flat = photo.transform(size, Image.Transform.PERSPECTIVE, mapping, Image.Resampling.BILINEAR)
    pitch = chart.PITCH_MM * SAMPLES_PER_MM
    grid = np.asarray(flat).reshape(chart.ROWS, pitch, chart.COLUMNS, pitch, 3)
    cells = grid.swapaxes(1, 2).reshape(-1, pitch, pitch, 3)
    from_center_mm = np.abs(np.arange(pitch) + 0.5 - pitch / 2) / SAMPLES_PER_MM
    reach_mm = np.maximum.outer(from_center_mm, from_center_mm)
    swatches = np.median(cells[:, reach_mm < chart.SWATCH_MM / 4], axis=1)
    return swatches, np.median(cells[:, reach_mm > chart.PITCH_MM / 2 - 0.5], axis=1).clip(min=1)


def _perspective(source: Floats, target: Floats) -> list[float]:
    """Pillow's eight coefficients of the mapping that takes four points to four others."""
    equations = []
    for (x, y), (u, v) in zip(source, target, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return [float(value) for value in np.linalg.lstsq(np.array(equations), target.ravel())[0]]


def _agreement(swatches: Floats, paper: Floats) -> float:
    """The worst channel's correlation with the chart's own colours."""
    read, sent = (values - values.mean(0) for values in (swatches / paper, color_lattice()[0]))
    spread = np.linalg.norm(read, axis=0) * np.linalg.norm(sent, axis=0)
    return float(((read * sent).sum(0) / spread.clip(min=1e-9)).min())
