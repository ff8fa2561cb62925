"""The loss that makes a student's candidates on patched crops a teacher's on the clean ones."""

import torch
from torch import Tensor
from torch.nn import functional

from aeropatch.detectors import Candidates, Windowed
from aeropatch.hardware import default_device

BOX_WEIGHT = 5.0
BOX_TOLERANCE = 0.05
"""In box sides. Smaller errors are pulled in gently, so that boxes settle instead of jittering."""
TEMPERATURE = 2.0
"""Above 1, a decoy is pushed far below the threshold and not just under it, which leaves a margin
for patches that the pool never held."""
MIN_MASS = 10.0
PROBE_SIDE_PX = 256


def distillation_loss(student: Candidates, teacher: Candidates) -> Tensor:
    """Zero where they agree. Candidates must correspond one to one; every class counts."""
    presence = teacher.scores.amax(-1)
    scores = _divergence(student.class_logits, teacher.class_logits).sum(-1)
    if teacher.objectness_logits is not None and student.objectness_logits is not None:
        scores = scores * teacher.objectness_logits.sigmoid()
        scores = scores + _divergence(student.objectness_logits, teacher.objectness_logits)
    total = scores.sum() + BOX_WEIGHT * (presence * _box_errors(student, teacher)).sum()
    return total / presence.sum().clamp(min=MIN_MASS)


@torch.no_grad()
def has_fixed_candidates(detector: Windowed) -> bool:
    """Whether a candidate's index stands for a place in the image, as on a grid of anchors.

    Proposals and queries move with the picture, by about half its side, so they cannot be
    compared one to one.
    """
    generator = torch.Generator().manual_seed(0)
    blotches = torch.rand(2, 3, 16, 16, generator=generator).to(default_device())
    found = detector.window_candidates(functional.interpolate(blotches, PROBE_SIDE_PX))
    first, second = (found.xyxy[..., :2] + found.xyxy[..., 2:]) / 2
    moved_px = (first - second).norm(dim=-1)
    return found.class_xyxy is None and bool(moved_px.median() < PROBE_SIDE_PX / 6)


def _divergence(logits: Tensor, wanted_logits: Tensor) -> Tensor:
    """Kullback-Leibler, between the Bernoulli distributions, softened."""
    logits, wanted_logits = logits / TEMPERATURE, wanted_logits / TEMPERATURE
    wanted = wanted_logits.sigmoid()
    cross_entropy, entropy = (
        functional.binary_cross_entropy_with_logits(one, wanted, reduction="none")
        for one in (logits, wanted_logits)
    )
    return TEMPERATURE * (cross_entropy - entropy)


def _box_errors(student: Candidates, teacher: Candidates) -> Tensor:
    sides = (teacher.xyxy[..., 2:] - teacher.xyxy[..., :2]).clamp(min=4).tile(2)
    offsets = ((student.xyxy - teacher.xyxy) / sides).clamp(-4, 4)
    errors = functional.smooth_l1_loss(
        offsets, torch.zeros_like(offsets), reduction="none", beta=BOX_TOLERANCE
    ).sum(-1)
    if student.angles is None or teacher.angles is None:
        return errors
    return errors + 1 - (2 * (student.angles - teacher.angles)).cos()
