"""Running a detector over samples of any size: in overlapping tiles where they are large."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from aeropatch import distributed, progress
from aeropatch.boxes import Boxes
from aeropatch.data import Dataset
from aeropatch.detectors.protocol import NMS_IOU, Detector
from aeropatch.errors import InputError
from aeropatch.hardware import default_device, full_precision
from aeropatch.lanes import in_order, is_reentrant, opened_lanes
from aeropatch.metrics.precision import MIN_SCORE, OPERATING_SCORE
from aeropatch.sample import ArrayImage, Labels, Region, Sample, as_tensor

MAX_DETECTIONS = 1000
"""For each image or tile; twice the labelled objects where that is more."""
DECODE_AHEAD = 3
MAX_LANE_PIXELS = 2048 * 2048
"""Larger images go one at a time: two would double a high peak of memory, or evict each other."""
Result = TypeVar("Result")
Edit = Callable[[Tensor, Region], Tensor]
"""Maps one tile's (1, 3, H, W) pixels, which it must leave intact, to what the detector sees."""


class Tile(NamedTuple):
    region: Region
    core: tuple[float, float, float, float]
    """The xyxy box within which this tile answers for a detection's center."""


def tiles(sample: Sample) -> list[Tile]:
    """Tiles overlap by more than the largest object, so that each is whole in its owner."""
    width, height = sample.view_size
    objects = sample.labels[~sample.labels.crowd]
    largest = float(np.ptp(objects.corners, axis=1).max(initial=0))
    overlap = int(min(max(max(width, height) / 5, 1.5 * largest), max(width, height) / 2))
    columns = _spans(sample.image.width, width, overlap)
    rows = _spans(sample.image.height, height, overlap)
    return [
        Tile(Region(left, top, width, height), (x_from, y_from, x_to, y_to))
        for top, y_from, y_to in rows
        for left, x_from, x_to in columns
    ]


def _spans(length: int, side: int, overlap: int) -> list[tuple[int, float, float]]:
    count = 1 if side >= length else math.ceil((length - overlap) / (side - overlap))
    starts = np.linspace(0, length - side, count).round().astype(int).tolist()
    seams = [(one + side + other) / 2 for one, other in itertools.pairwise(starts)]
    # Cores overlap a little, as two tiles never agree exactly on a center. NMS then merges.
    slack = overlap / 10
    bounds = itertools.pairwise([-math.inf, *seams, math.inf])
    return [(s, low - slack, high + slack) for s, (low, high) in zip(starts, bounds, strict=True)]


def detect_sample(sample: Sample, detector: Detector, min_score: float = MIN_SCORE) -> Boxes:
    """Detections of every class in the sample's own pixels, best first, on the CPU."""
    return detect_edited(sample, detector, [lambda image, region: image], min_score)[0]


@torch.no_grad()
def detect_edited(
    sample: Sample, detector: Detector, edits: Sequence[Edit], min_score: float = MIN_SCORE
) -> list[Boxes]:
    """`detect_sample` under each edit, reading the pixels once."""
    layout = tiles(sample)
    cap = max(MAX_DETECTIONS, 2 * len(sample.labels))
    found: list[list[Boxes]] = [[] for _ in edits]
    for tile in layout:
        image = as_tensor(sample.image.read(tile.region)[None], default_device())
        views = [edit(image, tile.region)[0] for edit in edits]
        with full_precision():
            answers = detector.detect(views, min_score)
        for parts, view, boxes in zip(found, views, answers, strict=True):
            parts.append(_in_scene(_checked(boxes, sample).by_score()[:cap], view, tile))
    if len(layout) == 1:
        return [parts[0] for parts in found]
    return [_merged(Boxes.concatenate(parts), layout) for parts in found]


def _checked(boxes: Boxes, sample: Sample) -> Boxes:
    boxes = boxes.to("cpu")
    corners, scores = boxes.corners.detach().float(), boxes.confidence.detach().float()
    if not (corners.isfinite().all() and ((scores >= 0) & (scores <= 1)).all()):
        raise InputError(
            f"On {sample.name} the detector returned boxes that are not finite or scores outside "
            "[0, 1]. Check its weights and post-processing."
        )
    return replace(boxes, corners=corners, scores=scores)


def _in_scene(boxes: Boxes, view: Tensor, tile: Tile) -> Boxes:
    left, top, width, height = tile.region
    boxes = boxes.moved((width / view.shape[2], height / view.shape[1]), (left, top))
    core = torch.tensor(tile.core)
    return boxes[((boxes.centers >= core[:2]) & (boxes.centers < core[2:])).all(1)]


def _merged(boxes: Boxes, layout: Sequence[Tile]) -> Boxes:
    """NMS is quadratic, so it runs seam by seam, on the boxes that touch each."""
    for axis in (0, 1):
        for seam in sorted({tile.core[axis] for tile in layout} - {-math.inf}):
            low, high = boxes.xyxy[:, axis], boxes.xyxy[:, axis + 2]
            reach = layout[0].region[axis + 2] / 10
            near = (low <= seam + reach) & (high >= seam)
            boxes = Boxes.concatenate([boxes[~near], boxes[near].suppressed(NMS_IOU)])
    return boxes.by_score()


@dataclass(frozen=True, eq=False)
class _DecodedImage(ArrayImage):
    file_hash: str

    @property
    def content_hash(self) -> str:
        return self.file_hash


def decoded(sample: Sample) -> Sample:
    """The sample with its pixels in memory, unless it is so large as to be read in tiles."""
    image = sample.image
    if sample.view_size != (image.width, image.height):
        return sample
    return replace(sample, image=_DecodedImage(image.read(), image.content_hash))


def prefetched(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Decodes a few images ahead of the detector."""
    with ThreadPoolExecutor(DECODE_AHEAD) as pool:
        yield from in_order(pool, decoded, samples, DECODE_AHEAD + 1)


def each_image(
    work: Callable[[Sample, int], Result],
    samples: Sequence[Sample],
    detector: Detector,
    description: str,
) -> list[Result]:
    """`work(sample, index)` on every sample, decoded, shared out between processes and lanes."""
    indices, share = distributed.shard(range(len(samples))), distributed.shard(samples)
    small = all(one.image.width * one.image.height <= MAX_LANE_PIXELS for one in share)
    with opened_lanes(is_reentrant(detector) and small and len(share) > 1) as lanes:
        if lanes.count == 1:
            results: Iterator[Result] = map(work, prefetched(share), indices)
        else:
            results = lanes.map(lambda index: work(decoded(samples[index]), index), indices, 3)
        return distributed.gather(list(progress.track(results, len(share), description)))


def detect_dataset(dataset: Dataset, detector: Detector, min_score: float) -> list[Boxes]:
    def detect(sample: Sample, index: int) -> Boxes:
        return detect_sample(sample, detector, min_score)

    return each_image(detect, dataset.samples, detector, "Detecting")


def model_labelled(dataset: Dataset, detector: Detector) -> Dataset:
    """The dataset with the detector's confident clean detections as its labels."""
    found = detect_dataset(dataset, detector, OPERATING_SCORE)
    samples = tuple(
        replace(sample, labels=Labels.from_boxes(boxes))
        for sample, boxes in zip(dataset.samples, found, strict=True)
    )
    return replace(
        dataset, samples=samples, class_names=tuple(detector.class_names), labelled=False
    )
