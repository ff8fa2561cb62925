"""YOLO text: a class, then a box's center and size, four corners or a polygon, then any score."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from aeropatch.data.annotations import Annotation, Shape, Tally, centered, class_name, polygon
from aeropatch.data.config import Config
from aeropatch.data.text import Row, is_number, parse_number
from aeropatch.errors import InputError

LARGEST_FRACTION = 2
"""A coordinate above this is in pixels. Fractions pass 1 where a box overhangs."""


class _Line(NamedTuple):
    label: int | str
    coordinates: list[float]
    where: str


def is_yolo(first: Row) -> bool:
    return any(map(is_number, first.fields[1:3]))


def read_yolo(
    files: Mapping[Path, Sequence[Row]], config: Config | None, tally: Tally
) -> dict[Path, Annotation]:
    """All of a dataset's files at once, since only together do they show how ids are counted."""
    keypoints = config is not None and config.has_keypoints
    lines = {path: [_line(row, keypoints) for row in rows] for path, rows in files.items()}
    names = _names([line for file in lines.values() for line in file], config, tally)
    in_pixels = {path for path, file in lines.items() if _in_pixels(file)}
    _refuse_corner_pairs([line for path in sorted(in_pixels) for line in lines[path]])
    annotations, declared = {}, tuple(names.values())
    for path, file in lines.items():
        tally.add("Read {} as pixels, not fractions", "YOLO file", path, path in in_pixels)
        shapes = [_shape(line, names) for line in file]
        annotations[path] = Annotation(path, shapes, declared, in_fractions=path not in in_pixels)
    return annotations


def _line(row: Row, has_keypoints: bool) -> _Line:
    coordinates = row.numbers(1, 5 if has_keypoints else None)
    if len(coordinates) < 4:
        raise InputError(f"{row.where}: a YOLO line needs a class and at least four numbers.")
    if len(coordinates) % 2 and not 0 <= (score := coordinates.pop()) <= 1:
        raise InputError(
            f"{row.where}: the last number, {score:g}, is not a score from 0 to 1. Remove it, "
            "or give a turned box as its four corners."
        )
    if not is_number(row.fields[0]):
        return _Line(class_name(row.fields[0]), coordinates, row.where)
    class_id = parse_number(row.fields[0], row.where)
    if class_id < 0 or not class_id.is_integer():
        raise InputError(f"{row.where}: a YOLO line starts with a class id, not {class_id:g}.")
    return _Line(int(class_id), coordinates, row.where)


def _names(lines: Sequence[_Line], config: Config | None, tally: Tally) -> Mapping[int, str]:
    used = {line.label: line.where for line in reversed(lines) if isinstance(line.label, int)}
    if config is None or not config.names:
        for class_id in sorted(used):
            tally.add("Found no names for {}, so the ids serve as names", "class", str(class_id))
        return {class_id: str(class_id) for class_id in sorted(used)}
    unnamed = used.keys() - config.names.keys()
    if not unnamed:
        return config.names
    from_one = {class_id + 1: name for class_id, name in config.names.items()}
    if 0 in config.names and used.keys() <= from_one.keys():
        tally.add("Counted {} from 1, as the labels do", "class", config.path, len(from_one))
        return from_one
    raise InputError(
        f"{used[min(unnamed)]}: class {min(unnamed)} has no name in {config.path}, whose ids run "
        f"from {min(config.names)} to {max(config.names)}. Add the name, or correct the id."
    )


def _in_pixels(file: Sequence[_Line]) -> bool:
    large = next((line for line in file if max(line.coordinates) > LARGEST_FRACTION), None)
    if large is None:
        return False
    for line in file:
        extent = line.coordinates[2:] if len(line.coordinates) == 4 else [max(line.coordinates)]
        if any(0 < value < 1 for value in extent):
            raise InputError(
                f"{large.where}: {max(large.coordinates):g} must be in pixels, but the file also "
                "has fractions of the image. Use one unit throughout."
            )
    return True


def _refuse_corner_pairs(lines: Sequence[_Line]) -> None:
    boxes = [line for line in lines if len(line.coordinates) == 4]
    if boxes and all(x < w and y < h for x, y, w, h in (line.coordinates for line in boxes)):
        raise InputError(
            f"{boxes[0].where}: these pixel values look like left, top, right, bottom. YOLO needs "
            "a center and a size. Convert them, or save them as Pascal VOC."
        )


def _shape(line: _Line, names: Mapping[int, str]) -> Shape:
    values = line.coordinates
    outline = centered(*values) if len(values) == 4 else polygon(values, line.where)
    return Shape(outline, names[line.label] if isinstance(line.label, int) else line.label)
