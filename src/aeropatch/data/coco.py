"""COCO JSON: one file for many images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aeropatch.data.annotations import (
    Annotation,
    Outline,
    Shape,
    Tally,
    class_name,
    is_set,
    polygon,
    rectangle,
)
from aeropatch.data.text import expecting, parse_number
from aeropatch.errors import InputError
from aeropatch.sample import CocoId, CocoIds

Entry = Mapping[str, Any]


def is_coco(document: object) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read_coco(document: Entry, path: Path, tally: Tally) -> list[tuple[str, Annotation]]:
    """Each image's name and labels. Oriented if every object's polygon has four corners."""
    with expecting("COCO", path):
        entries = document["annotations"] or []
        categories = _categories(document.get("categories") or [], entries)
        names = {_id(number): name for number, name in categories}
        ids = {name: number for number, name in reversed(categories)}
        images = _images(document["images"], tuple(names.values()), ids, path)
        oriented = all(_is_quadrilateral(entry) or _is_crowd(entry) for entry in entries)
    for number, entry in enumerate(entries, start=1):
        where = f"{path}, annotation {number}"
        with expecting("COCO", where):
            if (image := images.get(_id(entry["image_id"]))) is None:
                tally.add("Skipped {} with an image_id that is not listed", "annotation", path)
            else:
                image[1].shapes.append(_shape(entry, names, oriented, where))
    return list(images.values())


def _images(
    entries: Sequence[Entry], names: Sequence[str], category_ids: Mapping[str, CocoId], path: Path
) -> dict[str, tuple[str, Annotation]]:
    images = {}
    for entry in entries:
        if (image_id := _id(entry["id"])) in images:
            raise InputError(f"{path} gives the id {image_id} to two images. Renumber them.")
        width, height = (
            parse_number(entry.get(side) or 0, f"{path}, image {image_id}")
            for side in ("width", "height")
        )
        annotation = Annotation(path, [], names, stated_size=(width, height))
        annotation.coco_ids = CocoIds(path, entry["id"], category_ids)
        images[image_id] = str(entry["file_name"]), annotation
    return images


def _categories(categories: Sequence[Entry], entries: Sequence[Entry]) -> list[tuple[CocoId, str]]:
    """Each id, as written, and its name."""
    used = {_id(entry["category_id"]): entry["category_id"] for entry in entries}
    if not categories:
        return [(used[key], key) for key in sorted(used, key=lambda key: (len(key), key))]
    # Roboflow lists the project itself as an unused category above the real ones.
    parents = {item.get("supercategory") for item in categories}
    placeholders = [
        item
        for item in categories
        if item.get("supercategory") == "none" and item["name"] in parents
    ]
    return [
        (item["id"], class_name(item["name"]))
        for item in categories
        if item not in placeholders or _id(item["id"]) in used
    ]


def _shape(entry: Entry, names: Mapping[str, str], oriented: bool, where: str) -> Shape:
    category = _id(entry["category_id"])
    if category not in names:
        raise InputError(f"{where}: category_id {category} is not among the categories. Add it.")
    crowd, attributes = _is_crowd(entry), entry.get("attributes")
    extras = {**(attributes if isinstance(attributes, dict) else {}), **entry}
    ignore = crowd or any(is_set(extras.get(flag)) for flag in ("ignore", "difficult"))
    turn_deg = parse_number(extras.get("rotation") or 0, where)
    outline = _outline(entry, oriented and _is_quadrilateral(entry), turn_deg, where)
    return Shape(outline, names[category], ignore, crowd)


def _outline(entry: Entry, prefer_polygon: bool, turn_deg: float, where: str) -> Outline:
    box, rings = entry.get("bbox") or [], _rings(entry)
    if rings and (prefer_polygon or len(box) != 4):
        points = polygon([parse_number(value, where) for ring in rings for value in ring], where)
        xs, ys = points[::2], points[1::2]
        return points if prefer_polygon else rectangle(min(xs), min(ys), max(xs), max(ys))
    if len(box) != 4:
        raise InputError(f"{where} needs a bbox of left, top, width and height, or a polygon.")
    left, top, width, height = (parse_number(value, where) for value in box)
    return rectangle(left, top, left + width, top + height, turn_deg)


def _rings(entry: Entry) -> list[list[Any]]:
    rings = entry.get("segmentation")
    if not rings or not isinstance(rings, list):
        return []
    return [ring for ring in rings if ring] if isinstance(rings[0], list) else [rings]


def _is_quadrilateral(entry: Entry) -> bool:
    rings = _rings(entry)
    return len(rings) == 1 and len(rings[0]) - 2 * (rings[0][:2] == rings[0][-2:]) == 8


def _is_crowd(entry: Entry) -> bool:
    return is_set(entry.get("iscrowd"))


def _id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).removesuffix(".0")
