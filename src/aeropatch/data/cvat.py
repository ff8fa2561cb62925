"""CVAT's XML: one file for a whole task."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from aeropatch.data.annotations import (
    Annotation,
    Outline,
    Shape,
    Tally,
    centered,
    class_name,
    is_set,
    polygon,
    rectangle,
)
from aeropatch.data.paths import split_named
from aeropatch.data.text import parse_number


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations"


def shape_outline(shape: Element, where: str) -> Outline | None:
    """x1, y1, x2, y2, ... in pixels: four corners, or a polygon's points. None for lines."""

    def numbers(*keys: str) -> list[float]:
        return [parse_number(shape.get(key), f"{where}, {key}") for key in keys]

    turn_deg = parse_number(shape.get("rotation", 0), f"{where}, rotation")
    match shape.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            return rectangle(left, top, right, bottom, turn_deg)
        case "ellipse":
            x, y, half_width, half_height = numbers("cx", "cy", "rx", "ry")
            return centered(x, y, 2 * half_width, 2 * half_height, turn_deg)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return rectangle(left, top, left + width, top + height)
        case "polygon":
            values = shape.get("points", "").replace(";", " ").replace(",", " ").split()
            return polygon([parse_number(value, where) for value in values], where)
    return None


def read_cvat(root: Element, path: Path, tally: Tally) -> Iterator[tuple[str, Annotation]]:
    """Each image's name and labels. Tracks label the frames that were exported with them."""
    declared = root.iterfind("meta/*/labels/label/name")
    names = [class_name(name.text) for name in declared if name.text]
    for image in root.iterfind("image"):
        name = image.get("name", "")
        where = f"{path}, image {name}"
        width, height = (parse_number(image.get(side, 0), where) for side in ("width", "height"))
        shapes, subset = _shapes(image, path, where, tally), image.get("subset", "")
        annotation = Annotation(path, shapes, names, stated_size=(width, height))
        annotation.split = split_named(subset)
        yield f"{subset}/{name}", annotation
    for frame, elements in _tracked_frames(root, path).items():
        shapes = _shapes(elements, path, f"{path}, frame {frame}", tally)
        yield f"frame_{frame:06d}", Annotation(path, shapes, names)


def _tracked_frames(root: Element, path: Path) -> dict[int, list[Element]]:
    frames: dict[int, list[Element]] = {}
    for track in root.iterfind("track"):
        for shape in track.iterfind("*[@frame]"):
            shape.set("label", track.get("label", ""))
            visible = frames.setdefault(int(parse_number(shape.get("frame"), str(path))), [])
            if not is_set(shape.get("outside")):
                visible.append(shape)
    return frames


def _shapes(elements: Iterable[Element], path: Path, where: str, tally: Tally) -> list[Shape]:
    shapes = []
    for element in elements:
        outline = shape_outline(element, where)
        if outline is None:
            tally.add("Skipped {} such as points, lines and tags", "non-box label", path)
            continue
        flags = {item.get("name", "").lower() for item in element if is_set(item.text)}
        crowd = bool(flags & {"crowd", "iscrowd", "is_crowd"})
        ignore = crowd or bool(flags & {"difficult", "ignore"})
        shapes.append(Shape(outline, class_name(element.get("label", "")), ignore, crowd))
    return shapes
