"""Segment and mask: paint over whatever a learned model takes for a patch."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.detectors.folding import folded
from aeropatch.hardware import fast_dtype

CELL_PX, REACH_CELLS = 4, 2
"""The paint is the mean of the unmasked pixels within this many cells."""
EVASION = 1.0
"""The pull on a search to escape the mask, relative to its pull on the detector."""


class Mask:
    """Under a mask a patch has no true gradient, so a search would stall there. Instead, the
    detector's gradient passes straight through, with a pull towards going unnoticed.
    """

    def __init__(self, segmenter: nn.Module, name: str = "mask") -> None:
        self.segmenter, self.name = folded(segmenter), name

    def accelerated(self) -> Self:
        twin = copy.copy(self)
        dtype = fast_dtype(next(self.segmenter.parameters()).device)
        twin.segmenter = copy.deepcopy(self.segmenter).to(dtype)
        return twin

    def __call__(self, images: Tensor) -> Tensor:
        if images.requires_grad and torch.is_grad_enabled():
            return _Evadable.apply(images, self.segmenter)  # type: ignore[no-any-return]
        return _painted(images, self.segmenter(images))


def _painted(images: Tensor, logits: Tensor) -> Tensor:
    covered = _grown(logits > 0)
    return torch.where(covered, _surroundings(images, (~covered).to(images.dtype)), images)


def _grown(marked: Tensor) -> Tensor:
    """By one pixel, which takes in a patch's blurred rim. Far faster than max_pool2d."""
    padded = functional.pad(marked, (1, 1, 1, 1))
    rows = padded[..., :-2] | padded[..., 1:-1] | padded[..., 2:]
    return rows[..., :-2, :] | rows[..., 1:-1, :] | rows[..., 2:, :]


def _surroundings(images: Tensor, visible: Tensor) -> Tensor:
    """The local mean of the visible pixels; mid-grey where none is near."""
    colors, weights = (_local_mean(values) for values in (images * visible, visible))
    mean = (colors + 0.5e-3) / (weights + 1e-3)
    spread = functional.interpolate(mean, scale_factor=CELL_PX, mode="bilinear")
    return spread[..., : images.shape[2], : images.shape[3]]


def _local_mean(values: Tensor) -> Tensor:
    cells = functional.avg_pool2d(values, CELL_PX, ceil_mode=True)
    padded = functional.pad(cells, [REACH_CELLS] * 4)
    return functional.avg_pool2d(padded, 2 * REACH_CELLS + 1, stride=1)


class _Evadable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, segmenter: nn.Module) -> Tensor:
        with torch.enable_grad():
            ctx.images = images.detach().requires_grad_()
            ctx.logits = segmenter(ctx.images)
        return _painted(images, ctx.logits.detach())

    @staticmethod
    def backward(ctx: Any, harm: Tensor) -> tuple[Tensor, None]:
        noticed = ctx.logits.detach().sigmoid()
        (evasion,) = torch.autograd.grad(ctx.logits, ctx.images, noticed)
        caught = (noticed.flatten(1).amax(1) > 0.5).float().mean()
        scale = EVASION * caught * harm.norm() / evasion.norm().clamp(min=1e-12)
        return harm + scale * evasion, None
