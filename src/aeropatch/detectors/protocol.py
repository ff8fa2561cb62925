"""What aeropatch needs of a detector. RGB in [0, 1] goes in; the caller's pixels come out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.boxes import Boxes, rotated_corners
from aeropatch.detectors.geometry import xyxy_to_xywh

NMS_IOU = 0.45
NO_NMS = 1.0
MAX_BOXES_BEFORE_NMS = 30_000


@dataclass(frozen=True)
class Candidates:
    """Every box that a detector considers in B images, before any threshold or NMS. Float32.

    A class's score is `sigmoid(class_logits)`, times `sigmoid(objectness_logits)` if there are any.
    """

    xyxy: Tensor
    """(B, N, 4) in pixels. With `angles`, the box before it is turned about its center."""
    class_logits: Tensor
    """(B, N, classes). After a softmax: the class's logit minus the logsumexp of the others."""
    objectness_logits: Tensor | None = None
    """(B, N)."""
    angles: Tensor | None = None
    """(B, N) in radians, clockwise on the screen, for oriented detectors."""
    every_class: bool = False
    """Whether a box is reported under each class that passes the threshold, not just its best."""
    class_xyxy: Tensor | None = None
    """(B, N, classes, 4) where each class has a box of its own; `xyxy` is then the best class's."""

    @property
    def scores(self) -> Tensor:
        """(B, N, classes) in [0, 1]."""
        scores = self.class_logits.sigmoid()
        if self.objectness_logits is None:
            return scores
        return scores * self.objectness_logits.sigmoid()[..., None]

    @property
    def envelopes(self) -> Tensor:
        """(B, N, 4) upright xyxy boxes around the candidates."""
        if self.angles is None:
            return self.xyxy
        corners = rotated_corners(_with_angles(self.xyxy, self.angles))
        return torch.cat([corners.amin(-2), corners.amax(-2)], dim=-1)

    def log_odds(self, class_id: int) -> Tensor:
        """(B, N) logit of one class's score, with a gradient even where the score saturates."""
        logits, objectness = self.class_logits[..., class_id], self.objectness_logits
        if objectness is None:
            return logits
        return -torch.logaddexp(-objectness + functional.softplus(-logits), -logits)

    def moved(self, scale: tuple[float, float], shift: tuple[float, float] = (0, 0)) -> Self:
        """Each x, y multiplied by `scale`, then increased by `shift`."""
        if scale == (1, 1) and shift == (0, 0):
            return self
        factor, offset = self.xyxy.new_tensor(scale * 2), self.xyxy.new_tensor(shift * 2)
        class_xyxy = None if self.class_xyxy is None else self.class_xyxy * factor + offset
        return replace(self, xyxy=self.xyxy * factor + offset, class_xyxy=class_xyxy)

    def detections(self, min_score: float, nms_iou: float = NMS_IOU) -> list[Boxes]:
        """Each image's boxes after the threshold and NMS, best first."""
        found = [self._passing(*pair, min_score) for pair in enumerate(self.scores.detach())]
        return found if nms_iou >= NO_NMS else [boxes.suppressed(nms_iou) for boxes in found]

    def _passing(self, image: int, class_scores: Tensor, min_score: float) -> Boxes:
        if self.every_class:
            kept, labels = (class_scores >= min_score).nonzero(as_tuple=True)
        else:
            best, labels = class_scores.max(-1)
            kept = (best >= min_score).nonzero()[:, 0]
            labels = labels[kept]
        scores = class_scores[kept, labels]
        order = scores.argsort(descending=True, stable=True)[:MAX_BOXES_BEFORE_NMS]
        kept, labels, scores = kept[order], labels[order], scores[order]
        own = self.class_xyxy
        xyxy = (self.xyxy[image, kept] if own is None else own[image, kept, labels]).detach()
        if self.angles is None:
            return Boxes.from_xyxy(xyxy, labels, scores)
        angles = self.angles.detach()[image, kept]
        return Boxes.from_rotated(_with_angles(xyxy, angles), labels, scores)


def _with_angles(xyxy: Tensor, angles: Tensor) -> Tensor:
    return torch.cat([xyxy_to_xywh(xyxy), angles[..., None]], dim=-1)


@runtime_checkable
class Detector(Protocol):
    """Enough to be evaluated."""

    @property
    def class_names(self) -> Sequence[str]: ...

    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        """Final detections in each (3, H, W) float32 image. Sizes may differ."""


@runtime_checkable
class WhiteBox(Detector, Protocol):
    """Enough to be searched."""

    def candidates(self, images: Tensor) -> Candidates:
        """Differentiable candidates for (B, 3, H, W) whole images, preprocessing included."""


@runtime_checkable
class Windowed(WhiteBox, Protocol):
    """A detector that can look at a small cut-out as it would within the whole image."""

    def input_scale(self, width: int, height: int) -> tuple[float, float]:
        """The x and y factors by which preprocessing resizes an image of this size."""

    def window_candidates(self, windows: Tensor) -> Candidates:
        """As `candidates` without the resizing. Sides are multiples of 32."""


@runtime_checkable
class Accelerable(Protocol):
    def accelerated(self) -> WhiteBox:
        """A frozen copy that trades precision for speed. The original is untouched."""


@runtime_checkable
class Trainable(Windowed, Protocol):
    """A detector whose weights can be fitted."""

    @property
    def network(self) -> nn.Module:
        """The float32 weights, unfolded. `window_candidates` runs this very module."""

    def with_network(self, network: nn.Module) -> Self:
        """The same detector around another copy of `network`."""
