"""The one renderer: differentiable, antialiased, and touching only the pixels that it covers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from aeropatch.patch import Patch
from aeropatch.render.placement import NOISE_OFFSETS, Floats, Indices, Placements

FILTER_REACH_PX = 1.0
"""Half the width of the triangular low-pass filter, in image pixels."""
MIN_TEXELS_PER_PIXEL = 4
"""Finer pictures are first averaged down by a power of two, so cost follows size on screen."""
TEXELS_PER_CHUNK = 1 << 22


class _Footprint(NamedTuple):
    """The image pixels that some placements cover."""

    rows: Indices
    """Which placement covers each."""
    pixels: Indices
    """Indices into the flattened batch."""
    positions: NDArray[np.float32]
    """(n, 2) x, y across the piece, from 0 to 1."""
    coverage: NDArray[np.float32]


def textures_of(patch: Patch, device: torch.device) -> list[Tensor]:
    """Each piece as (3, h, w) RGB in [0, 1], with alpha as a fourth channel if it has a shape."""
    pictures = [piece[..., :3] if piece[..., 3].min() == 255 else piece for piece in patch.pieces]
    return [torch.tensor(picture, device=device).permute(2, 0, 1) / 255 for picture in pictures]


def paste(images: Tensor, textures: Sequence[Tensor], placements: Placements) -> Tensor:
    """Paste `textures` into (B, 3, H, W) `images`, in place if those are channels-last."""
    canvas = images.permute(0, 2, 3, 1).contiguous()
    placements, bounds = _visible(placements, width=canvas.shape[2], height=canvas.shape[1])
    if not len(placements):
        return images
    layers, flat = _layers(placements, bounds), canvas.view(-1, 3)
    pixel_parts, layer_parts, paint_parts = [], [], []
    for chosen, texture, reduction in _groups(placements, textures):
        group = placements[chosen]
        footprint = _footprint(group, bounds[chosen], canvas.shape[2], canvas.shape[1])
        paint_parts.append(_sample(_as_seen(texture, reduction, group), footprint))
        pixel_parts.append(footprint.pixels)
        layer_parts.append(layers[chosen][footprint.rows])
    pixels, layer_of = np.concatenate(pixel_parts), np.concatenate(layer_parts)
    order = np.argsort(layer_of, kind="stable")
    counts = np.bincount(layer_of).tolist()
    paints = torch.cat(paint_parts).index_select(0, _upload(order, flat)).split(counts)
    for index, paint in zip(_upload(pixels[order], flat).split(counts), paints, strict=True):
        below = flat.index_select(0, index)
        flat.index_add_(0, index, paint[:, :3] - below * paint[:, 3:])
    return canvas.permute(0, 3, 1, 2)


def _upload(array: NDArray[Any], like: Tensor) -> Tensor:
    dtype = like.dtype if array.dtype.kind == "f" else None
    return torch.as_tensor(array, dtype=dtype).to(like.device, non_blocking=True)


def _visible(placements: Placements, width: int, height: int) -> tuple[Placements, Indices]:
    """Those that touch the image, with their xyxy bounds in whole pixels."""
    corners = placements.corners
    low = np.floor(corners.min(1) - 0.25).clip(0, (width, height))
    high = np.ceil(corners.max(1) + 0.25).clip(0, (width, height))
    inside = (high > low).all(1) & (placements.sizes > 0).all(1)
    return placements[inside], np.hstack([low, high]).astype(np.int64)[inside]


def _layers(placements: Placements, bounds: Indices) -> NDArray[np.int16]:
    """Placements that overlap get different layers, so each layer is one vectorised write."""
    layers = np.zeros(len(bounds), dtype=np.int16)
    for start in range(0, len(bounds), 256):
        block, earlier = bounds[start : start + 256, None], bounds[: start + 256]
        overlaps = ((block[..., :2] < earlier[:, 2:]) & (block[..., 2:] > earlier[:, :2])).all(2)
        overlaps &= (
            placements.canvases[start : start + 256, None] == placements.canvases[: start + 256]
        )
        for upper, lower in zip(*np.nonzero(np.tril(overlaps, start - 1)), strict=True):
            layers[start + upper] = max(layers[start + upper], layers[lower] + 1)
    return layers


def _groups(
    placements: Placements, textures: Sequence[Tensor]
) -> list[tuple[Indices, Tensor, int]]:
    """Rows that share a texture and a reduction, in chunks of bounded memory."""
    groups = []
    for piece, texture in enumerate(textures):
        rows = np.flatnonzero(placements.pieces == piece)
        density = (np.array(texture.shape[:0:-1]) / placements.sizes[rows]).min(1)
        reductions = 2 ** np.log2(density / MIN_TEXELS_PER_PIXEL).clip(0, 12).astype(int)
        for reduction in np.unique(reductions).tolist():
            chosen = rows[reductions == reduction]
            step = max(TEXELS_PER_CHUNK * reduction**2 // texture[0].numel(), 1)
            groups += [
                (chosen[i : i + step], texture, reduction) for i in range(0, len(chosen), step)
            ]
    return groups


def _footprint(placements: Placements, bounds: Indices, width: int, height: int) -> _Footprint:
    spans = bounds[:, 2:] - bounds[:, :2]
    areas = spans.prod(1)

    def each(values: NDArray[Any]) -> NDArray[np.float32]:
        return values.astype(np.float32).repeat(areas)

    within = np.arange(areas.sum()) - (np.cumsum(areas) - areas).repeat(areas)
    down, right = np.divmod(within.astype(np.int32), spans[:, 0].astype(np.int32).repeat(areas))
    start = bounds[:, :2] + 0.5 - placements.centers
    x, y = right.astype(np.float32) + each(start[:, 0]), down.astype(np.float32) + each(start[:, 1])
    cos, sin = each(np.cos(placements.angles)), each(np.sin(placements.angles))
    local = np.stack([x * cos + y * sin, y * cos - x * sin])
    half = np.stack([each(side / 2) for side in placements.sizes.T])
    coverage = (np.minimum(local + 0.5, half) - np.maximum(local - 0.5, -half)).clip(0).prod(0)
    covered = np.flatnonzero(coverage)
    rows = np.arange(len(areas)).repeat(areas)[covered]
    first = (placements.canvases * height + bounds[:, 1]) * width + bounds[:, 0]
    pixels = first[rows] + down[covered].astype(np.int64) * width + right[covered]
    positions = (local / half / 2 + 0.5)[:, covered].T
    return _Footprint(rows, pixels, positions, coverage[covered])


def _as_seen(texture: Tensor, reduction: int, placements: Placements) -> Tensor:
    """(C, K, h, w): the texture under each placement's light, low-passed for its size on screen."""
    texture = _reduced(texture, reduction)
    count, (height, width) = len(placements), texture.shape[1:]
    light = np.stack([placements.contrasts, placements.brightnesses, placements.noises / reduction])
    contrast, brightness, noise = _upload(light, texture)[:, None, :, None, None]
    bank = _noise_bank(3 * height * width, texture.device)
    grain = bank.index_select(0, _upload(placements.noise_offsets, texture)).to(texture.dtype)
    grain = grain.view(count, 3, height, width).transpose(0, 1)
    lit = torch.addcmul(torch.addcmul(brightness, grain, noise), texture[:3, None], contrast)
    lit = lit.clamp(0, 1)
    if len(texture) == 4:
        alpha = texture[3:, None].expand(1, count, height, width)
        lit = torch.cat([lit * alpha, alpha])
    across = _low_pass(width, placements.sizes[:, 0], texture)
    down = _low_pass(height, placements.sizes[:, 1], texture)
    return down @ lit @ across.transpose(1, 2)


def _reduced(texture: Tensor, reduction: int) -> Tensor:
    if reduction == 1:
        return texture
    size = tuple(-(-side // reduction) for side in texture.shape[1:])
    if len(texture) == 3:
        return functional.adaptive_avg_pool2d(texture, (size[0], size[1]))
    # Weighting by alpha keeps the colours of cut-away pixels from bleeding in.
    weighted = torch.cat([texture[:3] * texture[3:], texture[3:]])
    mean = functional.adaptive_avg_pool2d(weighted, (size[0], size[1]))
    return torch.cat([mean[:3] / mean[3:].clamp(min=1e-6), mean[3:]])


@lru_cache(maxsize=16)
def _noise_bank(length: int, device: torch.device) -> Tensor:
    """Overlapping runs of uniform noise in [-1, 1]: a draw picks one, the same on any device."""
    values = np.random.default_rng(0).random(NOISE_OFFSETS + length, dtype=np.float32) * 2 - 1
    return torch.from_numpy(values).to(device).unfold(0, length, 1)


def _low_pass(texels: int, sides_px: Floats, like: Tensor) -> Tensor:
    """(K, texels, texels) rows of weights that sum to 1."""
    reach = _upload((FILTER_REACH_PX * texels / sides_px).clip(min=1), like)
    index = torch.arange(texels, device=like.device, dtype=like.dtype)
    weights = (reach[:, None, None] - (index - index[:, None]).abs()).clamp_(min=0)
    return weights.div_(weights.sum(2, keepdim=True))


def _sample(seen: Tensor, footprint: _Footprint) -> Tensor:
    """(n, 4) premultiplied colour and alpha of each covered pixel."""
    channels, count, height, width = seen.shape
    x = (footprint.positions[:, 0] * width).clip(0.5, width - 0.5) / width
    y = (footprint.positions[:, 1] * height).clip(0.5, height - 0.5) / height
    grid = np.stack([x, (y + footprint.rows) / count], axis=1) * 2 - 1
    atlas = seen.reshape(1, channels, count * height, width)
    paint = functional.grid_sample(
        atlas, _upload(grid, seen)[None, None], padding_mode="border", align_corners=False
    )[0, :, 0].T
    coverage = _upload(footprint.coverage, seen)[:, None]
    return paint * coverage if channels == 4 else torch.cat([paint * coverage, coverage], dim=1)
