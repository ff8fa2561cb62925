"""The one renderer: differentiable, antialiased, and touching only the pixels that it covers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aeropatch.patch import Patch
from aeropatch.render.placement import NOISE_OFFSETS, Placements
from aeropatch.render.stencil import Size, Stencil, Stroke, cut_stencil


def textures_of(patch: Patch, device: torch.device) -> list[Tensor]:
    """Each piece as (3, h, w) RGB in [0, 1], with alpha as a fourth channel if it has a shape."""
    pictures = [piece[..., :3] if piece[..., 3].min() == 255 else piece for piece in patch.pieces]
    return [torch.tensor(picture, device=device).permute(2, 0, 1) / 255 for picture in pictures]


def sizes_of(textures: Sequence[Tensor]) -> tuple[Size, ...]:
    return tuple((texture.shape[1], texture.shape[2]) for texture in textures)


def paste(images: Tensor, textures: Sequence[Tensor], placements: Placements) -> Tensor:
    """Paste `textures` into (B, 3, H, W) `images`, in place if those are channels-last."""
    return paste_through(images, textures, cut_stencil(placements, sizes_of(textures), images))


def paste_through(images: Tensor, textures: Sequence[Tensor], stencil: Stencil) -> Tensor:
    """`paste`, where the stencil is already cut."""
    if not stencil.strokes:
        return images
    canvas = images.permute(0, 2, 3, 1).contiguous()
    paints = torch.cat([_paint(textures[stroke.piece], stroke) for stroke in stencil.strokes])
    # Detached from `canvas` as a view: autograd would copy a view's whole base for each write.
    flat = canvas.view(-1, 3) if canvas.requires_grad else canvas.view(-1, 3).detach()
    for pixels, chosen in stencil.layers:
        color, alpha = (paints if chosen is None else paints.index_select(0, chosen)).split(3, 1)
        flat.index_add_(0, pixels, color - flat.index_select(0, pixels) * alpha)
    return flat.view(canvas.shape).permute(0, 3, 1, 2)


def _paint(texture: Tensor, stroke: Stroke) -> Tensor:
    """(n, 4) premultiplied colour and alpha of each covered pixel."""
    atlas = _blurred(_lit(_reduced(texture, stroke.size), stroke), stroke)
    paint = functional.grid_sample(atlas, stroke.grid, padding_mode="border", align_corners=False)
    paint = paint.view(len(texture), -1).T * stroke.coverage
    return paint if len(texture) == 4 else torch.cat([paint, stroke.coverage], dim=1)


def _reduced(texture: Tensor, size: Size) -> Tensor:
    if texture.shape[1:] == size:
        return texture
    if len(texture) == 3:
        return functional.adaptive_avg_pool2d(texture, size)
    # Weighting by alpha keeps the colours of cut-away pixels from bleeding in.
    weighted = torch.cat([texture[:3] * texture[3:], texture[3:]])
    mean = functional.adaptive_avg_pool2d(weighted, size)
    return torch.cat([mean[:3] / mean[3:].clamp(min=1e-6), mean[3:]])


def _lit(texture: Tensor, stroke: Stroke) -> Tensor:
    """(K, C, h, w): the texture under each placement's light, premultiplied if it has alpha."""
    (height, width), (contrast, brightness, noise) = stroke.size, stroke.light
    grain = _noise_bank(3 * height * width, texture.device).index_select(0, stroke.noise_offsets)
    offset = grain.to(texture.dtype).view(-1, 3, height, width).mul_(noise).add_(brightness)
    lit = torch.addcmul(offset, texture[:3].contiguous(), contrast).clamp(0, 1)
    if len(texture) == 3:
        return lit
    alpha = texture[3:].expand(len(lit), 1, height, width)
    return torch.cat([lit * alpha, alpha], dim=1)


@lru_cache(maxsize=16)
def _noise_bank(length: int, device: torch.device) -> Tensor:
    """Overlapping runs of uniform noise in [-1, 1]: a draw picks one, the same on any device."""
    values = np.random.default_rng(0).random(NOISE_OFFSETS + length, dtype=np.float32) * 2 - 1
    return torch.from_numpy(values).to(device).unfold(0, length, 1)


def _blurred(lit: Tensor, stroke: Stroke) -> Tensor:
    """(1, C, K w, h): low-passed for each size on screen. Transposed, so that nothing is copied."""
    count, channels, height, width = lit.shape
    down, across = map(_low_pass, stroke.size, stroke.reach)
    columns = across.bmm(lit.reshape(count, -1, width).mT).view(count, -1, height)
    return columns.bmm(down.mT).view(1, -1, channels, height).transpose(1, 2)


def _low_pass(texels: int, reach: Tensor) -> Tensor:
    """(K, texels, texels) rows of weights that sum to 1."""
    weights = (reach - _distances(texels, reach.device)).clamp_(min=0)
    return weights.div_(weights.sum(2, keepdim=True))


@lru_cache(maxsize=16)
def _distances(texels: int, device: torch.device) -> Tensor:
    index = torch.arange(texels, device=device).float()
    return (index - index[:, None]).abs()
