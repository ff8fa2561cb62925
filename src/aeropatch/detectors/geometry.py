"""Box encodings that several kinds of model put out."""

import torch
from torch import Tensor


def xywh_to_xyxy(xywh: Tensor) -> Tensor:
    """(..., 4) center and size to left, top, right, bottom."""
    centers, half = xywh[..., :2], xywh[..., 2:] / 2
    return torch.cat([centers - half, centers + half], dim=-1)


def xyxy_to_xywh(xyxy: Tensor) -> Tensor:
    low, high = xyxy[..., :2], xyxy[..., 2:]
    return torch.cat([(low + high) / 2, high - low], dim=-1)


def relative_to_xyxy(xywh: Tensor, images: Tensor) -> Tensor:
    """From center and size as fractions of (B, 3, H, W) images, to pixels."""
    height, width = images.shape[-2:]
    left, top, right, bottom = xywh_to_xyxy(xywh).unbind(-1)
    return torch.stack([left * width, top * height, right * width, bottom * height], dim=-1)


def is_exporting() -> bool:
    """Whether a graph is being recorded, in which a cached grid would freeze the input size."""
    return torch.compiler.is_compiling() or bool(torch.jit.is_tracing())  # type: ignore[attr-defined,no-untyped-call]
