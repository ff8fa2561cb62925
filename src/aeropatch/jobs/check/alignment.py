"""Finds labels that do not line up with detections, and the likely reason."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aeropatch.boxes import Boxes, envelope_iou
from aeropatch.data.annotations import counted, examples
from aeropatch.metrics.precision import MATCH_IOU
from aeropatch.sample import Sample
from aeropatch.target import Target

BOXES_AT_ONCE = 256
FEWEST_OBJECTS = 3
"""With fewer, misses and false alarms explain a mismatch as well."""
LINED_UP = 0.25


class _View(NamedTuple):
    """An image's (N, 4) xyxy boxes, as shares of its width and height."""

    labels: Tensor
    detections: Tensor

    @property
    def possible(self) -> int:
        return min(len(self.labels), len(self.detections))

    def matches(self, mend: Callable[[Tensor], Tensor] = lambda boxes: boxes) -> int:
        overlaps = envelope_iou(mend(self.labels)[:, None], self.detections[None])
        return int((overlaps >= MATCH_IOU).any(1).sum())


def _shifted(boxes: Tensor, sizes: float) -> Tensor:
    return boxes + sizes * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def _mirrored(boxes: Tensor, axis: int) -> Tensor:
    boxes = boxes.clone()
    boxes[:, [axis, axis + 2]] = 1 - boxes[:, [axis + 2, axis]]
    return boxes


def _swapped(boxes: Tensor) -> Tensor:
    return boxes[:, [1, 0, 3, 2]]


_MENDS: dict[str, Callable[[Tensor], Tensor]] = {
    "they were mirrored left to right": lambda boxes: _mirrored(boxes, 0),
    "they were mirrored top to bottom": lambda boxes: _mirrored(boxes, 1),
    "they were given a half turn": lambda boxes: _mirrored(_mirrored(boxes, 0), 1),
    "they were turned clockwise": lambda boxes: _mirrored(_swapped(boxes), 0),
    "they were turned anticlockwise": lambda boxes: _mirrored(_swapped(boxes), 1),
    "x and y were swapped": _swapped,
    "each box's center were read as its top-left corner": lambda boxes: _shifted(boxes, 0.5),
    "each box's top-left corner were read as its center": lambda boxes: _shifted(boxes, -0.5),
    "each box's width and height were read as its right and bottom": lambda boxes: torch.cat(
        [boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], dim=1
    ),
}


def misaligned(found: Mapping[Sample, Boxes], pairs: Sequence[Target]) -> dict[Sample, _View]:
    """Images that have both labels and detections, hardly any of which coincide.

    Where that holds for the images together, those with few objects count too.
    """
    views = {sample: _view(sample, boxes, pairs) for sample, boxes in found.items()}
    matches = {sample: view.matches() for sample, view in views.items()}
    possible = sum(view.possible for view in views.values())
    throughout = possible >= FEWEST_OBJECTS and sum(matches.values()) < LINED_UP * possible
    return {
        sample: view
        for sample, view in views.items()
        if view.possible >= (1 if throughout else FEWEST_OBJECTS)
        and matches[sample] < LINED_UP * view.possible
    }


def warnings(found: Mapping[Sample, Boxes], pairs: Sequence[Target]) -> Iterator[str]:
    if not (views := misaligned(found, pairs)):
        return
    mended = {how: sum(v.matches(mend) for v in views.values()) for how, mend in _MENDS.items()}
    best = max(mended, key=mended.__getitem__)
    explained = 2 * mended[best] > sum(view.possible for view in views.values())
    advice = f"They would if {best}" if explained else "Look at the contact sheet (--out)"
    yield (
        f"The labels do not line up with the detections in {counted(len(views), 'image')} of "
        f"{len(found):,} ({examples([sample.name for sample in views])}). {advice}."
    )


def _view(sample: Sample, boxes: Boxes, pairs: Sequence[Target]) -> _View:
    """Of the paired classes, or of all where no name is shared."""
    truth = sample.labels[~sample.labels.crowd].boxes
    if pairs:
        truth = truth[torch.isin(truth.labels, torch.tensor([pair.label_id for pair in pairs]))]
        boxes = boxes[torch.isin(boxes.labels, torch.tensor([pair.detector_id for pair in pairs]))]
    size = torch.tensor([sample.image.width, sample.image.height] * 2)
    return _View(truth.xyxy[:: len(truth) // BOXES_AT_ONCE + 1] / size, boxes.xyxy / size)
