"""GeoJSON polygons, placed on georeferenced images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aeropatch.data.annotations import Annotation, Shape, Tally, class_name, is_set, polygon
from aeropatch.data.images import open_image
from aeropatch.data.text import expecting, parse_number
from aeropatch.errors import InputError

CLASS_PROPERTIES = (
    *("class", "class_name", "classname", "label", "category", "type"),
    *("class_id", "category_id", "type_id", "name"),
)
Entry = Mapping[str, Any]


def is_geojson(document: object) -> bool:
    return isinstance(document, dict) and document.get("type") in ("FeatureCollection", "Feature")


def read_geojson(
    document: Entry, path: Path, images: Sequence[Path], tally: Tally
) -> dict[Path, Annotation]:
    """Each of the `images` gets the polygons that reach into it."""
    with expecting("GeoJSON", path):
        crs = str(document["crs"]["properties"]["name"]) if document.get("crs") else None
        shapes = _shapes(document.get("features", [document]), path, tally)
    points = np.array([value for shape in shapes for value in shape.outline]).reshape(-1, 2)
    starts = np.cumsum([0, *(len(shape.outline) // 2 for shape in shapes)])
    annotations = {image: Annotation(path) for image in images}
    placed = np.zeros(len(shapes), dtype=np.bool_)
    for image in images if shapes else ():
        pixels, size = _on_image(points, crs, image, path)
        low, high = (edge.reduceat(pixels, starts[:-1]) for edge in (np.minimum, np.maximum))
        inside = ((high > 0) & (low < size) & np.isfinite(high - low)).all(1)
        annotations[image].shapes = [
            shapes[index]._replace(
                outline=pixels[starts[index] : starts[index + 1]].ravel().tolist()
            )
            for index in np.flatnonzero(inside)
        ]
        placed |= inside
    if shapes and not placed.any():
        raise InputError(
            f"{path}: no polygon lies on {images[0].name if len(images) == 1 else 'any image'}. "
            "Give longitude before latitude, or name the coordinate system in a crs member."
        )
    tally.add("Skipped {} outside the imagery", "polygon", path, int((~placed).sum()))
    return annotations


def _on_image(
    points: NDArray[np.float64], crs: str | None, image: Path, path: Path
) -> tuple[NDArray[np.float64], tuple[int, int]]:
    from aeropatch.data.raster import Raster

    raster = open_image(image)
    if not isinstance(raster, Raster) or raster.ground is None:
        raise InputError(
            f"{path} holds map coordinates, but {image.name} has no coordinate system. "
            "Save the image as a GeoTIFF."
        )
    return raster.ground.to_pixels(points, crs, path), (raster.width, raster.height)


def _shapes(features: Sequence[Entry], path: Path, tally: Tally) -> list[Shape]:
    tables = [
        {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
        for feature in features
    ]
    filled = {key for table in tables for key, value in table.items() if value is not None}
    column = next((key for key in CLASS_PROPERTIES if key in filled), None)
    shapes = []
    for number, (feature, table) in enumerate(zip(features, tables, strict=True), start=1):
        where = f"{path}, feature {number}"
        points = _outer_points(feature.get("geometry") or {})
        if not points:
            tally.add("Skipped {} such as points and lines", "non-polygon feature", path)
            continue
        outline = polygon([parse_number(p[axis], where) for p in points for axis in (0, 1)], where)
        label = table.get(column) if column else "object"
        crowd = is_set(table.get("iscrowd"))
        ignore = crowd or any(is_set(table.get(flag)) for flag in ("difficult", "ignore"))
        shapes.append(Shape(outline, class_name(label), ignore, crowd))
    return shapes


def _outer_points(geometry: Entry) -> list[Any]:
    match geometry.get("type"):
        case "Polygon":
            parts = [geometry["coordinates"]]
        case "MultiPolygon":
            parts = geometry["coordinates"]
        case _:
            parts = []
    return [point for rings in parts if rings for point in rings[0]]
