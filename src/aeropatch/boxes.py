"""One box type for labels and detections, oriented from the start.

Pixels run right (x) and down (y) from the image's top-left corner; pixel (0, 0) covers [0, 1]².
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import shapely
import torch
from torch import Tensor

PAIRS_AT_ONCE = 1 << 17
XYXY_TO_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]


@dataclass(frozen=True)
class Boxes:
    """N boxes, each as four corners in order around its outline."""

    corners: Tensor
    """(N, 4, 2) x, y in pixels."""
    labels: Tensor
    """(N,) int64 indices into a list of class names."""
    scores: Tensor | None = None
    """(N,) in [0, 1]; None for ground truth."""
    ignore: Tensor | None = None
    """(N,) bool: neither a hit nor a miss."""
    oriented: bool = False
    """Whether the corners carry a heading, rather than being upright envelopes."""

    @classmethod
    def from_xyxy(cls, xyxy: Tensor, labels: Tensor, scores: Tensor | None = None) -> Self:
        """From (N, 4) left, top, right, bottom."""
        corners = xyxy.reshape(-1, 4)[:, XYXY_TO_CORNERS].reshape(-1, 4, 2)
        return cls(corners, labels.long(), scores)

    @classmethod
    def from_rotated(cls, xywhr: Tensor, labels: Tensor, scores: Tensor | None = None) -> Self:
        """From (N, 5) center, size, and angle in radians, clockwise on the screen."""
        return cls(rotated_corners(xywhr), labels.long(), scores, oriented=True)

    @classmethod
    def empty(cls) -> Self:
        return cls(torch.zeros(0, 4, 2), torch.zeros(0, dtype=torch.int64), torch.zeros(0))

    @classmethod
    def concatenate(cls, detections: Sequence["Boxes"]) -> Self:
        return cls(
            torch.cat([part.corners for part in detections]),
            torch.cat([part.labels for part in detections]),
            torch.cat([part.confidence for part in detections]),
            oriented=any(part.oriented for part in detections),
        )

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return replace(
            self,
            corners=self.corners[index],
            labels=self.labels[index],
            scores=None if self.scores is None else self.scores[index],
            ignore=None if self.ignore is None else self.ignore[index],
        )

    @property
    def xyxy(self) -> Tensor:
        """(N, 4) upright envelopes."""
        return torch.cat([self.corners.amin(1), self.corners.amax(1)], dim=1)

    @property
    def centers(self) -> Tensor:
        return self.corners.mean(1)

    @property
    def confidence(self) -> Tensor:
        """`scores`, or 1 for ground truth."""
        return self.corners.new_ones(len(self)) if self.scores is None else self.scores

    @property
    def ignored(self) -> Tensor:
        """`ignore`, or all False."""
        return torch.zeros_like(self.labels).bool() if self.ignore is None else self.ignore

    def to(self, device: torch.device | str) -> Self:
        return replace(
            self,
            corners=self.corners.to(device),
            labels=self.labels.to(device),
            scores=None if self.scores is None else self.scores.to(device),
            ignore=None if self.ignore is None else self.ignore.to(device),
        )

    def moved(
        self, scale: tuple[float, float] = (1, 1), shift: tuple[float, float] = (0, 0)
    ) -> Self:
        """Each corner's x, y multiplied by `scale`, then increased by `shift`."""
        corners = self.corners * self.corners.new_tensor(scale) + self.corners.new_tensor(shift)
        return replace(self, corners=corners)

    def by_score(self) -> Self:
        return self[self.confidence.argsort(descending=True, stable=True)]

    def iou(self, other: "Boxes") -> Tensor:
        """(N, M). Rotated when both sides are oriented; otherwise envelopes are compared."""
        overlap = envelope_iou(self.xyxy[:, None], other.xyxy[None])
        if self.oriented and other.oriented:
            mine, theirs = overlap.nonzero(as_tuple=True)
            exact = _outline_iou(self.corners[mine], other.corners[theirs])
            overlap[mine, theirs] = exact.to(overlap)
        return overlap

    def contains(self, points: Tensor) -> Tensor:
        """(N, M) bool: whether each box holds each of the (M, 2) points."""
        edges = (self.corners.roll(-1, 1) - self.corners)[:, None]
        reach = points[None, :, None] - self.corners[:, None]
        side = edges[..., 0] * reach[..., 1] - edges[..., 1] * reach[..., 0]
        return (side >= 0).all(-1) | (side <= 0).all(-1)

    def neighborhoods(self, other: "Boxes") -> Iterator[tuple[Tensor, Tensor]]:
        """Indices of small groups of these boxes, each with those of `other` that may touch it.

        Comparing group by group keeps a scene of many thousand boxes from costing their square.
        """
        mine, theirs = self.xyxy, other.xyxy
        waiting = [(torch.arange(len(self)), torch.arange(len(other)))] if len(self) else []
        while waiting:
            rows, columns = waiting.pop()
            low, high = mine[rows, :2].amin(0), mine[rows, 2:].amax(0)
            columns = columns[((theirs[columns, :2] <= high) & (theirs[columns, 2:] >= low)).all(1)]
            if len(rows) > 1 and len(rows) * len(columns) > PAIRS_AT_ONCE:
                along = rows[mine[rows, int((high - low).argmax())].argsort()]
                waiting += [(half, columns) for half in along.chunk(2)]
            elif len(columns):
                yield rows, columns

    def suppressed(self, max_iou: float) -> Self:
        """Non-maximum suppression within each class, best first."""
        from torchvision.ops import batched_nms

        if not self.oriented:
            return self[batched_nms(self.xyxy, self.confidence, self.labels, max_iou)]
        ranked = self.to("cpu").by_score()
        waiting, kept = torch.arange(len(ranked)), []
        while len(waiting):
            best, rest = ranked[waiting[:1]], ranked[waiting[1:]]
            kept.append(int(waiting[0]))
            waiting = waiting[1:][(best.iou(rest)[0] <= max_iou) | (rest.labels != best.labels)]
        return ranked[torch.tensor(kept, dtype=torch.int64)].to(self.corners.device)


def rotated_corners(xywhr: Tensor) -> Tensor:
    """(..., 5) center, size and angle in radians to (..., 4, 2) corners."""
    center, width, height, angle = xywhr.split([2, 1, 1, 1], dim=-1)
    along = torch.cat([angle.cos(), angle.sin()], dim=-1) * width / 2
    across = torch.cat([-angle.sin(), angle.cos()], dim=-1) * height / 2
    offsets = [-along - across, along - across, along + across, -along + across]
    return torch.stack(offsets, dim=-2).add(center[..., None, :])


def envelope_intersection(first: Tensor, second: Tensor) -> Tensor:
    """Shared area of xyxy boxes, broadcast over the leading axes."""
    low = torch.maximum(first[..., :2], second[..., :2])
    high = torch.minimum(first[..., 2:], second[..., 2:])
    return _area(high - low)


def envelope_area(xyxy: Tensor) -> Tensor:
    return _area(xyxy[..., 2:] - xyxy[..., :2])


def _area(sizes: Tensor) -> Tensor:
    return torch.mul(*sizes.clamp(min=0).unbind(-1))


def envelope_iou(first: Tensor, second: Tensor) -> Tensor:
    """IoU of xyxy boxes, broadcast over the leading axes. Passes gradients."""
    shared = envelope_intersection(first, second)
    return shared / (envelope_area(first) + envelope_area(second) - shared).clamp(min=1e-9)


def _outline_iou(first: Tensor, second: Tensor) -> Tensor:
    # Hulls, because labelled quadrilaterals sometimes cross themselves.
    one, other = (
        shapely.convex_hull(shapely.polygons(corners.detach().cpu().double().numpy()))
        for corners in (first, second)
    )
    shared = shapely.area(shapely.intersection(one, other))
    union = shapely.area(one) + shapely.area(other) - shared
    return torch.from_numpy(shared / union.clip(min=1e-9))
