"""A small network that marks the pixels of patches."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE_PX = 8
PRIOR_LOGIT = -4.0
"""Patches cover little of an image, so an untrained network marks nothing."""


class Segmenter(nn.Module):
    """(B, 3, H, W) RGB in [0, 1], of any size, to (B, 1, H, W) float32 logits.

    It sees about 80 pixels across, so it judges a window much as it does the whole image.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_block(3, 16, stride=2), _block(16, 32, stride=2))
        self.coarse = nn.Sequential(
            _block(32, 32, stride=2), _block(32, 32), _block(32, 32), _block(32, 32)
        )
        self.merge = _block(32, 16)
        self.head = nn.Conv2d(16, 4 * 4, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, PRIOR_LOGIT)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        centered = (images - 0.5).to(self.head.weight)
        padding = (0, -width % STRIDE_PX, 0, -height % STRIDE_PX)
        if any(padding):
            centered = functional.pad(centered, padding)
        fine = self.fine(centered.contiguous(memory_format=torch.channels_last))
        context = functional.interpolate(self.coarse(fine), scale_factor=2)
        logits = functional.pixel_shuffle(self.head(self.merge(fine + context)), 4)
        return logits[..., :height, :width].to(images.device, torch.float32)


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU(inplace=True))


def segmentation_loss(logits: Tensor, coverage: Tensor) -> Tensor:
    """Cross-entropy, plus Dice, which keeps the few covered pixels from being outvoted."""
    marked = logits.sigmoid()
    dice = (2 * (marked * coverage).sum() + 1) / (marked.sum() + coverage.sum() + 1)
    return 10 * functional.binary_cross_entropy_with_logits(logits, coverage) + 1 - dice
