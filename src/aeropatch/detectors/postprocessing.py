"""How candidates become final detections, as each family's own predictor does it."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.detectors.protocol import NO_NMS, Candidates
from aeropatch.schema import Record

PAIRS_AT_ONCE = 1 << 20
EPSILON = 1e-7


class Postprocessing(Record):
    top_k: PositiveInt | None = None
    """A limit that is part of the model, as in RT-DETR. Adjustable caps are lifted."""
    gaussian_nms: bool = False
    """Suppress oriented boxes as ultralytics does, not by the overlap of their outlines."""
    clip: bool = True

    def boxes(
        self, candidates: Candidates, min_score: float, nms_iou: float, image: Tensor
    ) -> Boxes:
        """On the CPU, from the candidates of one (3, H, W) image."""
        gaussian = self.gaussian_nms and nms_iou < NO_NMS
        boxes = candidates.detections(min_score, NO_NMS if gaussian else nms_iou)[0]
        if gaussian:
            boxes = gaussian_suppressed(boxes, nms_iou)
        boxes = boxes[: self.top_k].to("cpu")
        return clipped(boxes, width=image.shape[2], height=image.shape[1]) if self.clip else boxes


def clipped(boxes: Boxes, width: int, height: int) -> Boxes:
    """Upright boxes cut to the image. Oriented ones stay whole, as cutting would bend them."""
    if boxes.oriented:
        return boxes
    corners = boxes.corners.clamp(min=0).minimum(boxes.corners.new_tensor([width, height]))
    return Boxes(corners, boxes.labels, boxes.scores)


def gaussian_suppressed(ranked: Boxes, max_similarity: float) -> Boxes:
    """Drop each box that resembles any better one of its class, even one that is dropped too."""
    centers = ranked.centers
    sides = ranked.corners[:, 1:3] - ranked.corners[:, :2]
    spreads = sides.mT @ sides / 12  # The covariance of a filled rectangle.
    dropped = torch.zeros_like(ranked.labels).bool()
    # Similarity is under exp(-1.5 (distance / longest side)²), so farther pairs cannot suppress.
    reach = sides.norm(dim=-1).amax(-1) * math.sqrt(-math.log(max_similarity) / 1.5)
    indices = torch.arange(len(ranked), device=centers.device)
    for rows in indices.split(max(PAIRS_AT_ONCE // max(len(ranked), 1), 1)):
        near = (centers[rows, None] - centers).abs().amax(-1) <= reach[rows, None].maximum(reach)
        rivals = near & (rows[:, None] < indices) & (ranked.labels[rows, None] == ranked.labels)
        better, worse = rivals.nonzero(as_tuple=True)
        better = rows[better]
        offsets = centers[better] - centers[worse]
        dropped[worse[_similarity(offsets, spreads[better], spreads[worse]) > max_similarity]] = (
            True
        )
    return ranked[~dropped]


def _similarity(offsets: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """One minus the Hellinger distance of two Gaussians, which is known as ProbIoU."""
    mean, (x, y) = (first + second) / 2, offsets.unbind(-1)
    apart = mean[:, 1, 1] * x**2 - 2 * mean[:, 0, 1] * x * y + mean[:, 0, 0] * y**2
    shared, separate = _determinant(mean), (_determinant(first) * _determinant(second)).sqrt()
    bhattacharyya = apart / (8 * shared) + (shared / separate).log() / 2
    return 1 - (1 - (-bhattacharyya.clamp(min=0)).exp()).sqrt()


def _determinant(matrices: Tensor) -> Tensor:
    return (matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] ** 2).clamp(min=EPSILON)
