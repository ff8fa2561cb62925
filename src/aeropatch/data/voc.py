"""Pascal VOC: one XML file an image."""

import math
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element

from aeropatch.data.annotations import (
    Annotation,
    Outline,
    Shape,
    centered,
    class_name,
    is_set,
    polygon,
    rectangle,
)
from aeropatch.data.text import is_number, parse_number
from aeropatch.errors import InputError

_DIOR_CORNERS = [
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
]


def is_voc(root: Element) -> bool:
    return _local(root.tag) == "annotation"


def read_voc(root: Element, path: Path) -> Annotation:
    """Coordinates are taken as written: labelling tools count from 0, unlike the first VOC sets."""
    for element in root.iter():
        element.tag = _local(element.tag)
    objects = [*root.iterfind("object"), *root.iterfind("objects/object")]
    shapes = [_shape(item, f"{path}, object {number}") for number, item in enumerate(objects, 1)]
    width, height = (root.findtext(f"size/{side}", "") for side in ("width", "height"))
    size = (float(width), float(height)) if is_number(width) and is_number(height) else None
    return Annotation(path, shapes, stated_size=size)


def _shape(item: Element, where: str) -> Shape:
    ignore = any(is_set(item.findtext(flag)) for flag in ("difficult", "ignore"))
    return Shape(_outline(item, where), class_name(item.findtext("name", "")), ignore)


def _outline(item: Element, where: str) -> Outline:
    def numbers(box: Element, *keys: str) -> list[float]:
        return [parse_number(box.findtext(key), f"{where}, {key}") for key in keys]

    if (turned := item.find("robndbox")) is not None:
        if turned.find("cx") is None:
            return numbers(turned, *_DIOR_CORNERS)
        x, y, width, height, angle = numbers(turned, "cx", "cy", "w", "h", "angle")
        return centered(x, y, width, height, math.degrees(angle) % 360)
    if (upright := item.find("bndbox")) is not None:
        left, top, right, bottom = numbers(upright, "xmin", "ymin", "xmax", "ymax")
        extras = item.find("attributes")
        turn = None if extras is None else extras.findtext("attribute[name='rotation']/value")
        return rectangle(left, top, right, bottom, parse_number(turn, where) if turn else 0)
    if (points := item.find("polygon")) is not None:
        values = (node.text for node in points.iter() if node.tag.startswith(("x", "y")))
        return polygon([parse_number(value, where) for value in values], where)
    raise InputError(f"{where} has no bndbox. Give it one, or remove the object.")


@lru_cache
def _local(tag: str) -> str:
    return tag.rpartition("}")[2].lower()
