"""Bilinear resizing in 8 bits, rounded as the library that a model was deployed with rounds it.

Half a gray level is enough to move a DETR's borderline scores by several hundredths.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Resizer = Literal["opencv", "torchvision"]
OPENCV_ONE = 1 << 11
"""OpenCV's weights have 11 bits after the point."""


def resized_in_8_bits(images: Tensor, size: tuple[int, int], like: Resizer) -> Tensor:
    """(B, 3, H, W) in [0, 1] to `size`, which is height and width. Passes no gradient."""
    levels = (images * 255).round_().clamp_(0, 255)
    if like == "opencv":
        levels = _like_opencv(levels.int(), size)
    elif images.is_cpu:
        levels = functional.interpolate(levels.byte(), size, mode="bilinear", antialias=True)
    else:
        levels = functional.interpolate(levels, size, mode="bilinear", antialias=True).round_()
    return levels.to(images.dtype) / 255


def _like_opencv(levels: Tensor, size: tuple[int, int]) -> Tensor:
    left, right, share = _neighbors(levels.shape[3], size[1], levels.device)
    rows = (levels[..., left] * (OPENCV_ONE - share) + levels[..., right] * share) >> 4
    top, bottom, share = _neighbors(levels.shape[2], size[0], levels.device)
    upper = rows[:, :, top] * (OPENCV_ONE - share[:, None]) >> 16
    lower = rows[:, :, bottom] * share[:, None] >> 16
    return (upper + lower + 2) >> 2


def _neighbors(old: int, new: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each new pixel, the two old ones around it and the second's weight."""
    positions = ((torch.arange(new, device=device).double() + 0.5) * (old / new) - 0.5).float()
    first = positions.floor().long()
    share = ((positions - first) * OPENCV_ONE).round().int()
    return first.clamp(0, old - 1), (first + 1).clamp(0, old - 1), share
