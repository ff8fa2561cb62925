"""What aeropatch needs of a detector. RGB in [0, 1] goes in; the caller's pixels come out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.boxes import Boxes, rotated_corners

NMS_IOU = 0.45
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
        xyxy = self.xyxy * self.xyxy.new_tensor(scale * 2) + self.xyxy.new_tensor(shift * 2)
        return replace(self, xyxy=xyxy)

    def detections(self, min_score: float, nms_iou: float = NMS_IOU) -> list[Boxes]:
        """Each image's boxes after the threshold and NMS, each under its best class."""
        scores, labels = self.scores.detach().max(-1)
        found = []
        for image, image_scores in enumerate(scores):
            kept = (image_scores >= min_score).nonzero()[:, 0]
            kept = kept[image_scores[kept].argsort(descending=True)[:MAX_BOXES_BEFORE_NMS]]
            xyxy, outcome = (
                self.xyxy.detach()[image, kept],
                (labels[image, kept], image_scores[kept]),
            )
            if self.angles is None:
                boxes = Boxes.from_xyxy(xyxy, *outcome)
            else:
                angles = self.angles.detach()[image, kept]
                boxes = Boxes.from_rotated(_with_angles(xyxy, angles), *outcome)
            found.append(boxes.suppressed(nms_iou))
        return found


def _with_angles(xyxy: Tensor, angles: Tensor) -> Tensor:
    low, high = xyxy[..., :2], xyxy[..., 2:]
    return torch.cat([(low + high) / 2, high - low, angles[..., None]], dim=-1)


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
