"""The built-in architecture: a small anchor-free network with one output at stride 8."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.detectors.protocol import Candidates

STRIDE_PX = 8
TYPICAL_SIDE_PX = 36
MAX_LOG_ZOOM = 3.0
RARE_LOGIT = -4.5
"""Nearly every cell is background; starting there spares the first steps."""


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        self.bn = nn.BatchNorm2d(outputs, momentum=0.05)

    def forward(self, features: Tensor) -> Tensor:
        return functional.silu(self.bn(self.conv(features)))


class SmallNetwork(nn.Module):
    """Each cell predicts a box, an objectness and class scores. Sides are multiples of 16."""

    reentrant = True

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            ConvBlock(3, 16, 2), ConvBlock(16, 32, 2), ConvBlock(32, 48, 2), ConvBlock(48, 48)
        )
        self.reduce = ConvBlock(48, 80, 2)
        self.context = nn.ModuleList([ConvBlock(80, 80), ConvBlock(80, 80, dilation=2)])
        self.lateral = nn.Conv2d(80, 48, 1)
        self.merge = ConvBlock(48, 48)
        self.head = nn.Conv2d(48, 5 + class_count, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        bias = torch.zeros(5 + class_count).index_fill(0, torch.tensor(4), RARE_LOGIT)
        self.head.bias = nn.Parameter(bias)

    def forward(self, images: Tensor) -> Candidates:
        fine = self.fine(images - 0.5)
        coarse = self.reduce(fine)
        for block in self.context:
            coarse = coarse + block(coarse)
        merged = self.merge(fine + functional.interpolate(self.lateral(coarse), scale_factor=2))
        return _decoded(self.head(merged).float().permute(0, 2, 3, 1))


def _decoded(cells: Tensor) -> Candidates:
    """From (B, rows, columns, 5 + classes)."""
    rows, columns = (torch.arange(count, device=cells.device) for count in cells.shape[1:3])
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)
    center = (grid + 0.5 + 2 * cells[..., :2].tanh()) * STRIDE_PX
    half = TYPICAL_SIDE_PX / 2 * (MAX_LOG_ZOOM * (cells[..., 2:4] / MAX_LOG_ZOOM).tanh()).exp()
    xyxy = torch.cat([center - half, center + half], dim=-1)
    return Candidates(xyxy.flatten(1, 2), cells[..., 5:].flatten(1, 2), cells[..., 4].flatten(1))
