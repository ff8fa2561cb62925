"""Printability terms, as means over the patch's elements: as sums they swamp the detection loss."""

import torch
from torch import Tensor

_SMOOTHING = 1e-8
"""Keeps the gradient of a root finite at zero."""


def total_variation(rgb: Tensor) -> Tensor:
    """For (3, h, w): the root of the squared differences to the right and lower neighbours."""
    right = torch.diff(rgb, dim=2, append=rgb[:, :, -1:])
    below = torch.diff(rgb, dim=1, append=rgb[:, -1:])
    return (right.square() + below.square() + _SMOOTHING).sqrt().mean()


def non_printability(rgb: Tensor, palette: Tensor) -> Tensor:
    """Each pixel's distance to the nearest of the (n, 3) printable colours."""
    distances = ((rgb - nearest_colors(rgb, palette)).square().sum(0) + _SMOOTHING).sqrt()
    return distances.sum() / rgb.numel()


def nearest_colors(rgb: Tensor, palette: Tensor) -> Tensor:
    colors = rgb.detach().flatten(1).T
    nearest = torch.addmm(palette.square().sum(1), colors, palette.T, alpha=-2).argmin(1)
    return palette[nearest].T.view_as(rgb)
