"""CVAT's XML: "for video", with keyframes, and "for images"."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from aeropatch.data.annotations import class_name, is_set
from aeropatch.data.cvat import is_cvat, shape_outline
from aeropatch.data.text import parse_number
from aeropatch.data.tracks.track import (
    MAX_BOXES,
    UNNAMED_LABEL,
    Attributes,
    NamedImage,
    Track,
    Tracks,
    parse_count,
)
from aeropatch.data.xml import read_xml
from aeropatch.errors import InputError

SHAPES_WITH_AREA = ("box", "polygon", "ellipse", "mask")


class _Shape(NamedTuple):
    frame: int
    box: tuple[float, ...]
    outside: bool
    occluded: bool
    keyframe: bool
    attributes: Attributes


def read_cvat(file: Path, shown: Path, frame_count: int | None) -> Tracks:
    """Errors name `shown`. `frame_count` ends the open tracks of a file that states no end."""
    root = read_xml(file)
    if not is_cvat(root):
        raise InputError(f"{shown} is not CVAT XML. Export it as CVAT for video 1.1.")
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{shown} holds several CVAT tasks. Export the one task of this footage.")
    first, last = (_meta_count(root, key, shown) for key in ("start_frame", "stop_frame"))
    width, height = (_meta_count(root, f"original_size/{s}", shown) for s in ("width", "height"))
    step_text = (root.findtext("meta//frame_filter") or "").removeprefix("step=") or "1"
    step = max(parse_count(step_text, f"{shown}, frame_filter"), 1)
    end = (frame_count or 0) if last is None else last + 1
    shapes = [*root.iterfind("track/*"), *root.iterfind("image/*")]
    return Tracks(
        path=shown,
        tracks=[*_video_tracks(root, shown, step, end), *_image_tracks(root, shown)],
        size=(width, height) if width and height else None,
        first_frame=first,
        last_frame=last,
        source=root.findtext("meta//source"),
        images=dict(_named_image(image, shown) for image in root.iterfind("image")),
        skipped=sum(shape.tag not in (*SHAPES_WITH_AREA, "tag") for shape in shapes),
    )


def _meta_count(root: Element, key: str, path: Path) -> int | None:
    text = root.findtext(f"meta//{key}")
    return parse_count(text, f"{path}, {key}") if text else None


def _video_tracks(root: Element, path: Path, step: int, end: int) -> Iterator[Track]:
    boxes = 0
    for element in root.iterfind("track"):
        where = f"{path}, track {element.get('id')}"
        keys = _keys(element, where)
        lengths = _run_lengths(keys, step, end)
        boxes += sum(lengths)
        if boxes > MAX_BOXES:
            raise InputError(f"{path} spans over {MAX_BOXES:,} boxes. Split the footage.")
        if any(lengths):
            yield _interpolated(element.get("id"), element.get("label", ""), keys, lengths, step)


def _keys(track: Element, where: str) -> list[_Shape]:
    """The track's shapes in order. An attribute keeps its value until a shape sets another."""
    numbered = sorted(
        ((parse_count(e.get("frame"), where), e) for e in track if e.tag in SHAPES_WITH_AREA),
        key=lambda pair: pair[0],
    )
    keys: list[_Shape] = []
    for frame, element in numbered:
        if keys and keys[-1].frame == frame:
            raise InputError(f"{where} has two shapes in frame {frame}. Remove one.")
        inherited = keys[-1].attributes if keys else _attributes(track, ())
        keys.append(_shape(element, frame, inherited, f"{where}, frame {frame}"))
    return keys


def _run_lengths(keys: list[_Shape], step: int, end: int) -> list[int]:
    """How many frames each shape answers for: up to the next, or to the footage's end."""
    lengths = []
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        # CVAT writes out interpolated shapes too. A gap beside one is a deleted frame.
        open_run = key.keyframe and (following is None or following.keyframe)
        stop = following.frame if following else end
        length = max(len(range(key.frame, stop, step)), 1) if open_run else 1
        lengths.append(0 if key.outside else length)
    return lengths


def _interpolated(
    track_id: str | None, label: str, keys: list[_Shape], lengths: list[int], step: int
) -> Track:
    key_frames, key_boxes = np.array([k.frame for k in keys]), np.array([k.box for k in keys])
    key_boxes[:, 4] = np.unwrap(key_boxes[:, 4])
    key_of = np.repeat(np.arange(len(keys)), lengths)
    frames = key_frames[key_of] + step * (np.arange(len(key_of)) - key_of.searchsorted(key_of))
    return Track(
        id=track_id,
        label=class_name(label) or UNNAMED_LABEL,
        frames=frames,
        boxes=np.stack([np.interp(frames, key_frames, part) for part in key_boxes.T], axis=1),
        occluded=np.array([key.occluded for key in keys])[key_of],
        attributes=[keys[index].attributes for index in key_of],
    )


def _image_tracks(root: Element, path: Path) -> Iterator[Track]:
    for image in root.iterfind("image"):
        frame, (name, _) = _named_image(image, path)
        for element in (child for child in image if child.tag in SHAPES_WITH_AREA):
            shape = _shape(element, frame, (), f"{path}, image {name}")
            attributes = dict(shape.attributes)
            track_id = element.get("track_id", attributes.pop("track_id", None))
            key = shape._replace(attributes=tuple(attributes.items()))
            if not shape.outside:
                yield _interpolated(track_id, element.get("label", ""), [key], [1], 1)


def _named_image(image: Element, path: Path) -> tuple[int, NamedImage]:
    name = image.get("name", "")
    frame, width, height = (
        parse_count(image.get(key, absent), f"{path}, image {name}, {key}")
        for key, absent in (("id", None), ("width", 0), ("height", 0))
    )
    return frame, NamedImage(name, (width, height) if width and height else None)


def _shape(element: Element, frame: int, inherited: Attributes, where: str) -> _Shape:
    return _Shape(
        frame=frame,
        box=_box(element, where),
        outside=is_set(element.get("outside")),
        occluded=is_set(element.get("occluded")),
        keyframe=is_set(element.get("keyframe", "1")),
        attributes=_attributes(element, inherited),
    )


def _attributes(element: Element, inherited: Attributes) -> Attributes:
    own = {a.get("name", ""): (a.text or "").strip() for a in element.findall("attribute")}
    merged = tuple(sorted((dict(inherited) | own).items()))
    return inherited if merged == inherited else merged


def _box(element: Element, where: str) -> tuple[float, ...]:
    """As `Track.boxes`. A polygon gives its upright envelope."""
    outline = shape_outline(element, where) or ()
    xs, ys = outline[::2], outline[1::2]
    x, y = (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2
    if element.tag == "polygon" or element.get("rotation") is None:
        return x, y, max(xs) - min(xs), max(ys) - min(ys), 0
    width, height = math.dist(outline[:2], outline[2:4]), math.dist(outline[2:4], outline[4:6])
    return x, y, width, height, math.radians(parse_number(element.get("rotation"), where))
