"""Segment and mask: paint over whatever a learned model takes for a patch."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.detectors.folding import folded
from aeropatch.hardware import fast_dtype

EVASION = 1.0
"""The pull on a search to escape the mask, relative to its pull on the detector."""


class Mask:
    """Under a mask a patch has no true gradient, so a search would stall there. Instead, the
    detector's gradient passes straight through, with a pull towards going unnoticed.
    """

    reentrant = True

    def __init__(self, segmenter: nn.Module, paint: float = 0.5, name: str = "mask") -> None:
        """`paint` is a grey, from 0 to 1."""
        self.segmenter, self.paint, self.name = folded(segmenter), paint, name

    def accelerated(self) -> Self:
        twin = copy.copy(self)
        dtype = fast_dtype(next(self.segmenter.parameters()).device)
        twin.segmenter = copy.deepcopy(self.segmenter).to(dtype)
        return twin

    def __call__(self, images: Tensor) -> Tensor:
        if images.requires_grad and torch.is_grad_enabled():
            evadable: Tensor = _Evadable.apply(images, self)
            return evadable
        return self.painted(images, self.segmenter(images))

    def painted(self, images: Tensor, logits: Tensor) -> Tensor:
        return torch.where(_grown(logits > 0), self.paint, images)


def _grown(marked: Tensor) -> Tensor:
    """By one pixel, which takes in a patch's blurred rim. Far faster than max_pool2d."""
    padded = functional.pad(marked, (1, 1, 1, 1))
    rows = padded[..., :-2] | padded[..., 1:-1] | padded[..., 2:]
    return rows[..., :-2, :] | rows[..., 1:-1, :] | rows[..., 2:, :]


class _Evadable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, mask: Mask) -> Tensor:
        with torch.enable_grad():
            ctx.images = images.detach().requires_grad_()
            ctx.logits = mask.segmenter(ctx.images)
        return mask.painted(images, ctx.logits.detach())

    @staticmethod
    def backward(ctx: Any, harm: Tensor) -> tuple[Tensor, None]:
        noticed = ctx.logits.detach().sigmoid()
        (evasion,) = torch.autograd.grad(ctx.logits, ctx.images, noticed)
        caught = (noticed.flatten(1).amax(1) > 0.5).float().mean()
        scale = EVASION * caught * harm.norm() / evasion.norm().clamp(min=1e-12)
        return harm + scale * evasion, None
