"""Detection losses: ours, per object and before any threshold, and the papers'."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from aeropatch.boxes import envelope_area, envelope_iou
from aeropatch.detectors.protocol import NMS_IOU, Candidates
from aeropatch.metrics.precision import MATCH_IOU, OPERATING_SCORE
from aeropatch.search.batch import Batch

OPERATING_LOGIT = math.log(OPERATING_SCORE / (1 - OPERATING_SCORE))
ABSENT_LOGIT = -20.0
SHORTLIST = 16
"""Gradients flow through only this many candidates of each object, and as many wrong ones."""
RIVALS = 48
"""The best candidates around each object, among which the wrong ones are looked for."""


Loss = Callable[[Candidates, int, Batch], Tensor]


@dataclass(frozen=True)
class Hide:
    """Pushes each object's best centered score below the operating score."""

    softness: float = 1.0
    blend: float = 0.25

    def __call__(self, candidates: Candidates, class_id: int, batch: Batch) -> Tensor:
        best = centered_logits(candidates, class_id, batch, self.blend)
        seen = ((best - OPERATING_LOGIT) / self.softness).sigmoid()
        return _mean(seen, batch)


@dataclass(frozen=True)
class Outrank:
    """A smooth AP: lowers true boxes' scores and overlaps, and raises wrong boxes above them."""

    iou_softness: float = 0.05
    softness: float = 1.0
    suppress: float = 0.1
    blend: float = 0.25

    def __call__(self, candidates: Candidates, class_id: int, batch: Batch) -> Tensor:
        scores, boxes = candidates.log_odds(class_id), candidates.envelopes
        right = self._right_logits(scores, boxes, batch.targets)
        wrong = _wrong_logits(scores, boxes.detach(), batch).flatten()
        present = batch.present.flatten()
        ranked = right.flatten()[:, None]
        hits = (((ranked.T - ranked) / self.softness).sigmoid() * present).sum(1) + 0.5
        false_alarms = ((wrong - ranked) / self.softness).sigmoid().sum(1)
        precision = (hits / (hits + false_alarms)).view_as(right)
        return _mean(precision + self.suppress * functional.softplus(right), batch)

    def _right_logits(self, scores: Tensor, boxes: Tensor, targets: Tensor) -> Tensor:
        """(B, T). Area is a cheap test that keeps a crowd of decoys off the shortlist."""
        least_iou = MATCH_IOU - 3 * self.iou_softness
        shares = envelope_area(boxes.detach())[:, None] / envelope_area(targets)[..., None]
        eligible = _centered_in(targets, boxes) & (shares > least_iou) & (shares < 1 / least_iou)
        logits, index = _shortlist(scores, eligible, SHORTLIST)
        overlaps = envelope_iou(targets[:, :, None], _picked(boxes, index))
        fits = functional.logsigmoid((overlaps - MATCH_IOU) / self.iou_softness)
        return _soft_max(logits + fits, self.blend)


def _wrong_logits(scores: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
    """(B, T, K) of the best boxes that match no object. Those that NMS would drop are absent."""
    logits, index = _shortlist(scores, _centered_in(batch.zones, boxes), RIVALS)
    boxes = _picked(boxes, index)
    fits = envelope_iou(batch.objects[:, None, :, None], boxes[:, :, None]).amax(2)
    wrong = torch.where(fits < MATCH_IOU, logits, ABSENT_LOGIT)
    best, index = wrong.topk(min(SHORTLIST, wrong.shape[2]))
    chosen = boxes.gather(2, index[..., None].expand(-1, -1, -1, 4))
    outranked = (envelope_iou(chosen[..., None, :], chosen[..., None, :, :]) > NMS_IOU).tril(-1)
    return best.masked_fill(outranked.any(-1), ABSENT_LOGIT)


def mean_objectness(candidates: Candidates, class_id: int, batch: Batch) -> Tensor:
    """AP-PA: the mean objectness of the detections left after the threshold and NMS."""
    from torchvision.ops import batched_nms

    scores = candidates.log_odds(class_id).detach()
    image, index = (scores >= OPERATING_LOGIT).nonzero(as_tuple=True)
    boxes = candidates.envelopes.detach()[image, index]
    kept = batched_nms(boxes, scores[image, index], image, NMS_IOU)
    objectness = _objectness(candidates, class_id)[image[kept], index[kept]]
    return objectness.sum() / max(len(kept), 1)


def highest_objectness(candidates: Candidates, class_id: int, batch: Batch) -> Tensor:
    """Thys et al. and Du et al.: each image's highest objectness."""
    return _objectness(candidates, class_id).amax(1).mean()


def centered_logits(candidates: Candidates, class_id: int, batch: Batch, blend: float) -> Tensor:
    """(B, T) the best logit among the candidates centered in each target."""
    eligible = _centered_in(batch.targets, candidates.envelopes)
    return _soft_max(_shortlist(candidates.log_odds(class_id), eligible, SHORTLIST)[0], blend)


def _objectness(candidates: Candidates, class_id: int) -> Tensor:
    logits = candidates.objectness_logits
    return (candidates.class_logits[..., class_id] if logits is None else logits).sigmoid()


def _centered_in(regions: Tensor, boxes: Tensor) -> Tensor:
    """(B, T, N) from (B, T, 4) regions and (B, N, 4) boxes."""
    left, top, right, bottom = boxes.detach()[:, None].unbind(-1)
    x, y, doubled = left + right, top + bottom, 2 * regions[:, :, None]
    left, top, right, bottom = doubled.unbind(-1)
    return (x > left) & (x < right) & (y > top) & (y < bottom)


def _shortlist(scores: Tensor, eligible: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Each target's best `eligible` candidates: (B, T, K) logits and indices, best first."""
    return torch.where(eligible, scores[:, None], ABSENT_LOGIT).topk(min(length, scores.shape[1]))


def _picked(boxes: Tensor, index: Tensor) -> Tensor:
    """(B, T, K, 4) from (B, N, 4) boxes."""
    return boxes.gather(1, index.flatten(1)[..., None].expand(-1, -1, 4)).view(*index.shape, 4)


def _soft_max(logits: Tensor, blend: float) -> Tensor:
    """Near ties share the gradient; otherwise pushing one candidate down just promotes the next."""
    return (logits * (logits.detach() / blend).softmax(-1)).sum(-1)


def _mean(per_target: Tensor, batch: Batch) -> Tensor:
    return (per_target * batch.present).sum() / batch.present.sum().clamp(min=1)
