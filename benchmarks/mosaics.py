"""Labelled datasets of any size, pieced together from a few generated scenes."""

import itertools
import json
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

from aeropatch.scenes import CLASS_NAMES, GSD_M, generate_scenes

SCENES = 32
UTM, EAST_M, NORTH_M = "EPSG:32633", 500_000, 5_000_000


class Mosaics:
    """Each cell is one of the scenes, turned or mirrored in one of the eight ways."""

    def __init__(self, cell_px: int) -> None:
        self.cell_px, self._random, self._cells = cell_px, np.random.default_rng(0), []
        for sample in generate_scenes(SCENES, seed=1, size_px=cell_px).samples:
            labels = sample.labels[~sample.labels.ignore]
            pixels, corners = sample.image.read(), labels.corners.astype(float)
            for turn in range(8):
                self._cells.append((pixels, corners, labels.class_ids))
                if turn % 2:
                    pixels, corners = pixels[:, ::-1].copy(), corners * (-1, 1) + (cell_px, 0)
                else:
                    pixels, corners = pixels.transpose(1, 0, 2).copy(), corners[..., ::-1]

    def draw(self, rows: int, columns: int) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
        """The pixels, and each object's class and corners."""
        side, objects = self.cell_px, []
        canvas = np.empty((rows * side, columns * side, 3), np.uint8)
        for top, left in itertools.product(*(range(0, end, side) for end in canvas.shape[:2])):
            pixels, corners, class_ids = self._cells[self._random.integers(len(self._cells))]
            canvas[top : top + side, left : left + side] = pixels
            names = (CLASS_NAMES[class_id] for class_id in class_ids)
            objects += zip(names, corners + np.array([left, top]), strict=True)
        return canvas, objects


def write_voc(folder: Path, images: int, side_px: int) -> None:
    """JPEG images with Pascal VOC labels, the format that is slowest to read."""
    mosaics = Mosaics(side_px // 2)
    folder.mkdir(parents=True)
    for number in range(images):
        pixels, objects = mosaics.draw(2, 2)
        Image.fromarray(pixels).save(folder / f"{number:05d}.jpg", quality=90)
        items = "".join(_voc_object(*one) for one in objects)
        (folder / f"{number:05d}.xml").write_text(f"<annotation>\n{items}</annotation>\n")


def _voc_object(name: str, corners: np.ndarray) -> str:
    bounds = zip(("xmin", "ymin", "xmax", "ymax"), (*corners.min(0), *corners.max(0)), strict=True)
    box = "".join(f"<{key}>{value:.1f}</{key}>" for key, value in bounds)
    return f"<object><name>{name}</name><bndbox>{box}</bndbox></object>\n"


def write_geotiff(folder: Path, side_px: int, cell_px: int = 400) -> None:
    """One scene with GeoJSON labels. It is stored in strips, which suits windowed reading least."""
    mosaics, features = Mosaics(cell_px), []
    folder.mkdir(parents=True)
    grid = rasterio.Affine(GSD_M, 0, EAST_M, 0, -GSD_M, NORTH_M)
    profile = (side_px, side_px, 3, UTM, grid, "uint8")
    with rasterio.open(folder / "scene.tif", "w", "GTiff", *profile) as file:
        for top in range(0, side_px, cell_px):
            pixels, objects = mosaics.draw(1, side_px // cell_px)
            file.write(pixels.transpose(2, 0, 1), window=Window(0, top, side_px, cell_px))
            features += [_feature(name, corners + np.array([0, top])) for name, corners in objects]
    crs = {"type": "name", "properties": {"name": UTM}}
    document = {"type": "FeatureCollection", "crs": crs, "features": features}
    (folder / "scene.geojson").write_text(json.dumps(document))


def _feature(name: str, corners: np.ndarray) -> dict:
    ring = corners[[0, 1, 2, 3, 0]] * (GSD_M, -GSD_M) + (EAST_M, NORTH_M)
    geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    return {"type": "Feature", "properties": {"class": name}, "geometry": geometry}
