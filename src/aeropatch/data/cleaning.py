"""From outlines as files state them to boxes in upright pixels. Every change is counted."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from aeropatch.data import limits
from aeropatch.data.annotations import Annotation, Outline, Shape, Tally
from aeropatch.data.images import Photo
from aeropatch.errors import InputError
from aeropatch.sample import ImageSource, Labels

DECIMALS = 2
"""Of a pixel. Rounding makes a box equal in every format, fractions and degrees included."""
TOLERANCE_PX = 0.05
_FAR = 1e9
Corners = NDArray[np.float64]


@dataclass(frozen=True)
class Cleaner:
    class_names: tuple[str, ...]
    class_ids: Mapping[str, int]
    """By every spelling."""
    keeps_turns: bool
    """False where polygons trace silhouettes, so that their upright envelopes are the boxes."""
    all_fractions: bool
    tally: Tally

    @classmethod
    def for_dataset(cls, annotations: Iterable[Annotation], source: object, tally: Tally) -> Self:
        annotations = list(annotations)
        shapes = [shape for annotation in annotations for shape in annotation.shapes]
        lists = {id(each.class_names): each.class_names for each in annotations}.values()
        declared = dict.fromkeys(name for names in lists for name in names)
        spellings = _spellings(shapes, declared, tally)
        names = (*declared, *sorted({*spellings.values()} - declared.keys()))
        limits.require_at_most(len(names), limits.MAX_CLASSES, "classes", source, "Merge some.")
        all_fractions = all(max(shape.outline) < 1.5 for shape in shapes)
        class_ids = {name: index for index, name in enumerate(names)}
        class_ids |= {typed: class_ids[name] for typed, name in spellings.items()}
        return cls(names, class_ids, _keeps_turns(shapes), all_fractions, tally)

    def labels(self, annotation: Annotation, image: ImageSource) -> Labels:
        """`oriented` tells whether any box of this image is turned."""
        limits.require_few_objects(len(annotation.shapes), annotation.source)
        shapes = [shape for shape in annotation.shapes if shape.label != ""]
        self._count("Skipped {} with no class", annotation, len(annotation.shapes) - len(shapes))
        corners = np.array([self._four_corners(shape.outline) for shape in shapes], np.float64)
        corners = self._in_pixels(corners.reshape(-1, 4, 2).clip(-_FAR, _FAR), annotation, image)
        turned = _is_turned(corners) & self.keeps_turns
        corners[~turned] = _envelopes(corners[~turned])
        ids = [-1 if shape.label is None else self.class_ids[shape.label] for shape in shapes]
        flags = np.array([(shape.ignore, shape.crowd) for shape in shapes], np.bool_).reshape(-1, 2)
        inside, usable = self._fitted(corners, turned, annotation, image)
        labels = Labels(
            inside, np.array(ids, np.int64), flags[:, 0], flags[:, 1], bool(turned.any())
        )
        return self._without_repeats(labels[usable], annotation)

    def _four_corners(self, outline: Outline) -> Outline:
        if len(outline) == 8:
            return outline
        points = np.reshape(outline, (1, -1, 2)).clip(-_FAR, _FAR)
        corners = _tightest_rectangle(points) if self.keeps_turns else _envelopes(points)
        return list(corners.ravel())

    def _in_pixels(self, corners: Corners, annotation: Annotation, image: ImageSource) -> Corners:
        size: NDArray[np.int64] = np.array([image.width, image.height])
        stated = annotation.stated_size
        if annotation.in_fractions or self.all_fractions:
            converted = len(corners) * (not annotation.in_fractions)
            self._count("Read {} as fractions of the image, not pixels", annotation, converted)
            return corners * size
        if not len(corners) or stated is None or not min(stated) > 1 or tuple(size) == stated:
            return corners
        if isinstance(image, Photo) and image.orientation >= 5 and tuple(size[::-1]) == stated:
            self._count("Turned {} with the image's EXIF rotation", annotation, len(corners))
            return _turned_upright(corners, image)
        return corners * self._resize_factor(corners, annotation, np.array(stated), size)

    def _resize_factor(
        self, corners: Corners, annotation: Annotation, stated: Corners, size: NDArray[np.int64]
    ) -> Corners:
        """For labels that give another size than their image has."""
        if (corners.mean(1) > stated).any() or (stated == size[::-1]).all():
            self.tally.add("Ignored a wrong image size in {}", "place", annotation.source)
            return np.ones(2)
        factor = size / stated
        if abs(stated[1] * factor[0] - size[1]) > max(factor[0], 1.5):
            raise InputError(
                f"{annotation.source} gives an image's size as {stated[0]:g}x{stated[1]:g}, but it "
                f"is {size[0]}x{size[1]}. Correct the size, or use the image that was labelled."
            )
        self._count("Scaled {} to images that were resized", annotation, len(corners))
        return factor

    def _fitted(
        self,
        corners: Corners,
        turned: NDArray[np.bool_],
        annotation: Annotation,
        image: ImageSource,
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The corners, clipped unless that would bend a turned box, and which boxes remain."""
        size = np.array([image.width, image.height])
        corners = corners.round(DECIMALS)
        clipped = corners.clip(0, size)
        has_area = _areas(corners) > 0
        visible = has_area & (np.ptp(clipped, axis=1) > 0).all(1)
        overhangs = visible & ~turned & (np.abs(clipped - corners) > TOLERANCE_PX).any((1, 2))
        self._count("Skipped {} with no area", annotation, int((~has_area).sum()))
        self._count("Skipped {} outside the image", annotation, int((has_area & ~visible).sum()))
        self._count("Clipped {} at the image's edge", annotation, int(overhangs.sum()))
        # Adding zero turns -0.0 into 0.0, whose bytes differ.
        return (np.where(turned[:, None, None], corners, clipped) + 0).astype(np.float32), visible

    def _without_repeats(self, labels: Labels, annotation: Annotation) -> Labels:
        first: dict[tuple[bytes, int], int] = {}
        for index, key in enumerate(zip(map(bytes, labels.corners), labels.class_ids, strict=True)):
            first.setdefault(key, index)
        self._count("Skipped {} listed twice", annotation, len(labels) - len(first))
        return labels[np.array([*first.values()], dtype=np.int64)]

    def _count(self, sentence: str, annotation: Annotation, boxes: int) -> None:
        self.tally.add(sentence, "box", annotation.source, boxes)


def _spellings(shapes: Sequence[Shape], declared: Collection[str], tally: Tally) -> dict[str, str]:
    """The class of each undeclared name: Car is car, where that is declared or more common."""
    counts = Counter(shape.label for shape in shapes if shape.label and shape.label not in declared)
    usual = {name.casefold(): name for name in declared}
    spellings = {}
    for typed in sorted(counts, key=lambda name: (-counts[name], name)):
        spellings[typed] = name = usual.setdefault(typed.casefold(), typed)
        if name != typed:
            tally.add("Corrected the class name's case in {}", "box", typed, counts[typed])
    return spellings


def _keeps_turns(shapes: Sequence[Shape]) -> bool:
    """A few silhouettes among upright boxes must not make a dataset oriented."""
    silhouettes = sum(len(shape.outline) != 8 for shape in shapes)
    if not silhouettes or 2 * silhouettes >= len(shapes):
        return not silhouettes
    return any(len(shape.outline) == 8 and len({*shape.outline[::2]}) > 2 for shape in shapes)


def _is_turned(corners: Corners) -> NDArray[np.bool_]:
    """Whether any corner lies away from the corners of the upright envelope."""
    low, high = corners.min(1, keepdims=True), corners.max(1, keepdims=True)
    turned: NDArray[np.bool_] = (np.minimum(corners - low, high - corners) > TOLERANCE_PX).any(
        (1, 2)
    )
    return turned


def _envelopes(points: Corners) -> Corners:
    bounds = np.concatenate([points.min(1), points.max(1)], axis=1)
    return bounds[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def _tightest_rectangle(points: Corners) -> Corners:
    import shapely

    rectangle = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(points[0])))
    return np.asarray(rectangle[:4]) if len(rectangle) == 5 else points[0, [0, 0, 0, 0]]


def _areas(corners: Corners) -> NDArray[np.float64]:
    first, second = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
    areas: Corners = np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2
    return areas


def _turned_upright(corners: Corners, photo: Photo) -> Corners:
    """From the stored pixels' coordinates, for EXIF's four codes that swap the axes."""
    x, y = corners[..., 1], corners[..., 0]
    x = photo.width - x if photo.orientation in (6, 7) else x
    y = photo.height - y if photo.orientation in (7, 8) else y
    return np.stack([x, y], axis=-1)
