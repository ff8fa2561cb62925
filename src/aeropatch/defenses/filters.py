"""Defenses that need no training. Each maps (B, 3, H, W) RGB in [0, 1] to the same.

All are local: a window is filtered as it would be within its image, so a search may use windows.
"""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from aeropatch.defenses.gradients import step
from aeropatch.render.capture import LUMA, jpeg
from aeropatch.schema import Record

BLOCK_PX, BLOCK_STRIDE_PX = 15, 10


class _Filter(Record):
    reentrant: ClassVar[bool] = True


class Jpeg(_Filter):
    """A real codec. Gradients pass straight through."""

    quality: Annotated[int, Field(ge=1, le=99)] = 50

    @property
    def name(self) -> str:
        return f"jpeg:{self.quality}"

    def __call__(self, images: Tensor) -> Tensor:
        return jpeg(images, self.quality)


class Median(_Filter):
    """Of each channel, in 8 bits, with edges repeated. The gradient goes to the chosen pixel."""

    side_px: Literal[3, 5, 7] = 3

    @property
    def name(self) -> str:
        return f"median:{self.side_px}"

    def __call__(self, images: Tensor) -> Tensor:
        padded = functional.pad(images, [self.side_px // 2] * 4, mode="replicate")
        median: Tensor = _MedianOfPadded.apply(padded, self.side_px)
        return median


class _MedianOfPadded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, side: int) -> Tensor:
        ctx.levels, ctx.side = padded.mul(255).round_().clamp_(0, 255).byte(), side
        ctx.middle = _middle(_shifted(ctx.levels, side))
        median: Tensor = ctx.middle.to(padded.dtype).div_(255)
        return median

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """Pixels that tie for the median share its gradient."""
        chosen = [(level == ctx.middle).byte() for level in _shifted(ctx.levels, ctx.side)]
        share = gradient / sum(chosen[1:], chosen[0])
        total = torch.zeros_like(ctx.levels, dtype=gradient.dtype)
        for part, is_chosen in zip(_shifted(total, ctx.side), chosen, strict=True):
            part.addcmul_(share, is_chosen.to(share.dtype))
        return total, None


def _shifted(padded: Tensor, side: int) -> list[Tensor]:
    height, width = (length - side + 1 for length in padded.shape[2:])
    return [padded[..., y : y + height, x : x + width] for y in range(side) for x in range(side)]


def _middle(values: list[Tensor]) -> Tensor:
    """The elementwise median, by a sorting network: many times faster than `Tensor.median`."""
    values = list(values)
    for low, high in _median_network(len(values)):
        pair = values[low], values[high]
        values[low], values[high] = torch.minimum(*pair), torch.maximum(*pair)
    return values[len(values) // 2]


@cache
def _median_network(count: int) -> list[tuple[int, int]]:
    """Those exchanges of a full sort on which the middle place depends."""
    needed, kept = {count // 2}, []
    for pair in reversed(list(_merge_exchanges(count))):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]


def _merge_exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> shift for shift in range(level + 1)):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


class LocalGradientSmoothing(_Filter):
    """Darkens each pixel by its edge strength, within blocks that are busy with edges.

    A black-to-white edge has strength 1. Scaling by each image's strongest edge instead would make
    the result depend on how a scene is tiled.
    """

    strength: Annotated[float, Field(gt=0, le=100)] = 2.3
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The mean edge strength above which a block is busy."""

    @property
    def name(self) -> str:
        return f"lgs:{self.strength:g},{self.threshold:g}"

    def __call__(self, images: Tensor) -> Tensor:
        edges = _edge_strength(images)
        return images * (1 - (self.strength * edges * self._busy(edges)).clamp(max=1))

    def _busy(self, edges: Tensor) -> Tensor:
        """1 in every pixel of a busy block. Blocks overlap."""
        height, width = edges.shape[2:]
        right, bottom = (
            max(BLOCK_PX - side, (BLOCK_PX - side) % BLOCK_STRIDE_PX) for side in (width, height)
        )
        padded = functional.pad(edges, (0, right, 0, bottom), mode="replicate")
        means = functional.avg_pool2d(padded, BLOCK_PX, BLOCK_STRIDE_PX)
        blocks = step(means - self.threshold, self.threshold / 4).flatten(2)
        votes = functional.fold(
            blocks.expand(-1, BLOCK_PX**2, -1), padded.shape[2:], BLOCK_PX, stride=BLOCK_STRIDE_PX
        )
        return votes[..., :height, :width].clamp(max=1)


def _edge_strength(images: Tensor) -> Tensor:
    """(B, 1, H, W) from central differences of the brightness."""
    red, green, blue = images.split(1, dim=1)
    brightness = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    luma = functional.pad(brightness, (1, 1, 1, 1), mode="replicate")
    across = luma[..., 1:-1, 2:] - luma[..., 1:-1, :-2]
    down = luma[..., 2:, 1:-1] - luma[..., :-2, 1:-1]
    # The root's slope is infinite on flat ground.
    return (across.square() + down.square() + 1e-12).sqrt()
