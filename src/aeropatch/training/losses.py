"""A label loss over `Candidates`, which therefore fits any dense detector.

Candidates are assigned by what they predict, so the loss needs no anchors, grids or strides. An
untrained network predicts its anchors, which is enough to start from.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from aeropatch.boxes import Boxes, envelope_area, envelope_intersection, envelope_iou
from aeropatch.detectors.protocol import Candidates

MAX_LEADING, MIN_LEADING = 10, 3
"""Candidates whose boxes are corrected, per object. It earns more of them as they improve."""
SCORE_PREFERENCE = 0.1
"""Among boxes that fit alike, the confident one is chosen, so that candidates specialize."""
FAIR_IOU, GOOD_IOU = 0.55, 0.8
"""Across this range, the other candidates go from background to finds. Were they all background,
those that draw the same box would split an object's score, and none would be confident. Were they
all finds, the poor ones would escape NMS as duplicates."""
BOX_WEIGHT = 2.5
EXCUSED_SHARE = 0.5
"""A candidate that lies this far inside an ignored box is not background."""


class Assignment(NamedTuple):
    """The P candidates, among B x N, that answer for an object."""

    images: Tensor
    """(P,) indices into B."""
    slots: Tensor
    """(P,) indices into N."""
    truth: Boxes
    """The object of each."""
    leading: Tensor
    """(P,) bool: among its object's best, whose boxes are corrected as well as their scores."""
    counted: Tensor
    """(B, N) bool: False inside ignored boxes."""


def label_loss(candidates: Candidates, truth: Sequence[Boxes]) -> Tensor:
    """Score and box errors per leading candidate. A score is taught to predict its box's IoU."""
    assignment = assign(candidates, truth)
    predicted = candidates.envelopes[assignment.images, assignment.slots]
    quality = envelope_iou(predicted.detach(), assignment.truth.xyxy)
    credit = ((quality - FAIR_IOU) / (GOOD_IOU - FAIR_IOU)).clamp(0, 1)
    quality = torch.where(assignment.leading, quality, credit * quality)
    if candidates.angles is not None and assignment.truth.oriented:
        box_errors = _oriented_errors(candidates, assignment)
    else:
        box_errors = 1 - _distance_iou(predicted, assignment.truth.xyxy)
    total = _score_error(candidates, assignment, quality)
    total = total + BOX_WEIGHT * box_errors[assignment.leading].sum()
    return total / assignment.leading.sum().clamp(min=MAX_LEADING)


@torch.no_grad()
def assign(candidates: Candidates, truth: Sequence[Boxes]) -> Assignment:
    columns, objects = [], []
    scores = candidates.scores.amax(-1)
    for image, (xyxy, boxes) in enumerate(zip(candidates.envelopes, truth, strict=True)):
        real = boxes[~boxes.ignored]
        slots, owners, leading = _positives(xyxy, scores[image], real.xyxy)
        inside = envelope_intersection(boxes[boxes.ignored].xyxy[:, None], xyxy)
        excused = (inside > EXCUSED_SHARE * envelope_area(xyxy)).any(0)
        counted = (~excused).index_fill(0, slots, True)
        columns.append((torch.full_like(slots, image), slots, leading, counted[None]))
        objects.append(real[owners])
    images, slots, leading, counted = map(torch.cat, zip(*columns, strict=True))
    return Assignment(images, slots, Boxes.concatenate(objects), leading, counted)


def _positives(xyxy: Tensor, scores: Tensor, objects: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The indices of the positive candidates and of their objects, and which ones are leading."""
    if not len(objects) or not len(xyxy):
        nothing = torch.zeros(0, dtype=torch.int64, device=xyxy.device)
        return nothing, nothing, nothing.bool()
    fit = _distance_iou(objects[:, None], xyxy[None])
    best = (fit + SCORE_PREFERENCE * scores).topk(min(MAX_LEADING, len(xyxy))).indices
    earned = fit.gather(1, best).clamp(min=0).sum(1, keepdim=True).clamp(min=MIN_LEADING)
    places = torch.arange(best.shape[1], device=best.device)
    leading = torch.zeros_like(fit, dtype=torch.bool).scatter(1, best, places < earned)
    wanted = leading | (fit >= FAIR_IOU)
    slots = wanted.any(0).nonzero()[:, 0]
    owners = fit[:, slots].masked_fill(~wanted[:, slots], -torch.inf).argmax(0)
    return slots, owners, leading[owners, slots]


def _distance_iou(first: Tensor, second: Tensor) -> Tensor:
    """IoU less the centers' relative distance, which ranks and moves even disjoint boxes."""
    low = torch.minimum(first[..., :2], second[..., :2])
    high = torch.maximum(first[..., 2:], second[..., 2:])
    offset = (first[..., :2] + first[..., 2:] - second[..., :2] - second[..., 2:]) / 2
    distance = offset.square().sum(-1) / (high - low).square().sum(-1).clamp(min=1e-9)
    return envelope_iou(first, second) - distance


def _score_error(candidates: Candidates, assignment: Assignment, quality: Tensor) -> Tensor:
    positives, logits = (assignment.images, assignment.slots), candidates.class_logits
    classes = one_hot(assignment.truth.labels, logits.shape[-1]).float()
    if candidates.objectness_logits is None:
        targets = torch.zeros_like(logits).index_put(positives, classes * quality[:, None])
        return _cross_entropy(logits, targets)[assignment.counted].sum()
    targets = torch.zeros_like(candidates.objectness_logits).index_put(positives, quality)
    presence = _cross_entropy(candidates.objectness_logits, targets)[assignment.counted].sum()
    return presence + _cross_entropy(logits[positives], classes).sum()


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _oriented_errors(candidates: Candidates, assignment: Assignment) -> Tensor:
    """Compares the corners' means and covariances: unlike angles, they have no wrap-around."""
    assert candidates.angles is not None
    positives = assignment.images, assignment.slots
    low, high = candidates.xyxy[positives].split(2, dim=1)
    xywhr = torch.cat([(low + high) / 2, high - low, candidates.angles[positives][:, None]], dim=1)
    predicted = _covariance(Boxes.from_rotated(xywhr, assignment.truth.labels))
    wanted = _covariance(assignment.truth)
    spread = (wanted[:, 0, 0] + wanted[:, 1, 1]).clamp(min=1e-6)
    offset = (xywhr[:, :2] - assignment.truth.centers).norm(dim=1) / spread.sqrt()
    return torch.log1p(offset + (predicted - wanted).flatten(1).norm(dim=1) / spread)


def _covariance(boxes: Boxes) -> Tensor:
    reach = boxes.corners - boxes.centers[:, None]
    return (reach[..., :, None] * reach[..., None, :]).mean(1)
