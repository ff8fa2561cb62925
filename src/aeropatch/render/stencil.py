"""Which pixels each placed piece covers. It holds for any picture of the same resolution."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aeropatch.render.placement import Indices, Placements

FILTER_REACH_PX = 1.0
"""Half the width of the triangular low-pass filter, in image pixels."""
MIN_TEXELS_PER_PIXEL = 4
"""Finer pictures are first averaged down by a power of two, so cost follows size on screen."""
TEXELS_PER_CHUNK = 1 << 22
Size = tuple[int, int]
"""Height and width."""


class Stroke(NamedTuple):
    """K placements of one piece at about one size on screen, which cover n pixels."""

    piece: int
    size: Size
    """Of the piece's picture, once it is averaged down."""
    light: Sequence[Tensor]
    """Contrast, brightness and noise, (K, 1, 1, 1) each."""
    noise_offsets: Tensor
    reach: Sequence[Tensor]
    """The filter's half width in texels, down and across, (K, 1, 1) each."""
    grid: Tensor
    """(1, 1, n, 2) for `grid_sample`, into the K pictures transposed and stacked."""
    coverage: Tensor
    """(n, 1)."""


class Layer(NamedTuple):
    """Pixels that are all different, so that one vectorized write paints them."""

    pixels: Tensor
    """Indices into the flattened batch."""
    paints: Tensor | None
    """Indices into the strokes' pixels, laid end to end. None is all of them."""


class Stencil(NamedTuple):
    strokes: Sequence[Stroke]
    layers: Sequence[Layer]
    """From the bottom up."""


class _Footprint(NamedTuple):
    """The image pixels that some placements cover."""

    rows: Indices
    """Which placement covers each."""
    pixels: Indices
    positions: NDArray[np.float32]
    """(n, 2) x, y across the piece, from 0 to 1."""
    coverage: NDArray[np.float32]


def cut_stencil(placements: Placements, sizes: Sequence[Size], images: Tensor) -> Stencil:
    """For pictures of `sizes`, on (B, 3, H, W) images with the size, type and device of these."""
    height, width = images.shape[2:]
    placements, bounds = _visible(placements, width, height)
    if not len(placements):
        return Stencil((), ())
    depths = _depths(placements, bounds)
    strokes, pixel_parts, depth_parts = [], [], []
    for chosen, piece, reduction in _groups(placements, sizes):
        group = placements[chosen]
        footprint = _footprint(group, bounds[chosen], width, height)
        strokes.append(_stroke(group, footprint, sizes[piece], reduction, images))
        pixel_parts.append(footprint.pixels)
        depth_parts.append(depths[chosen][footprint.rows])
    return Stencil(strokes, _layers(np.concatenate(pixel_parts), np.hstack(depth_parts), images))


def _layers(pixels: Indices, depths: NDArray[np.int16], like: Tensor) -> list[Layer]:
    if not depths.any():
        return [Layer(_upload(pixels, like), None)]
    order, counts = np.argsort(depths, kind="stable"), np.bincount(depths).tolist()
    columns = (_upload(column, like).split(counts) for column in (pixels[order], order))
    return [Layer(*pair) for pair in zip(*columns, strict=True)]


def _stroke(
    placed: Placements, footprint: _Footprint, full: Size, reduction: int, like: Tensor
) -> Stroke:
    height, width = (-(-side // reduction) for side in full)
    x = (footprint.positions[:, 0] * width).clip(0.5, width - 0.5) / width
    y = (footprint.positions[:, 1] * height).clip(0.5, height - 0.5) / height
    grid = np.stack([y, (x + footprint.rows) / len(placed)], axis=1) * 2 - 1
    light = np.stack([placed.contrasts, placed.brightnesses, placed.noises / reduction])
    reach = (FILTER_REACH_PX * np.array([[height], [width]]) / placed.sizes.T[::-1]).clip(min=1)
    return Stroke(
        piece=int(placed.pieces[0]),
        size=(height, width),
        light=_upload(light[..., None, None, None], like).unbind(),
        noise_offsets=_upload(placed.noise_offsets, like),
        reach=_upload(reach[..., None, None], like).unbind(),
        grid=_upload(grid[None, None], like),
        coverage=_upload(footprint.coverage[:, None], like),
    )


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


def _depths(placements: Placements, bounds: Indices) -> NDArray[np.int16]:
    """Placements that overlap lie at different depths."""
    depths = np.zeros(len(bounds), dtype=np.int16)
    for start in range(0, len(bounds), 256):
        block, earlier = bounds[start : start + 256, None], bounds[: start + 256]
        overlaps = ((block[..., :2] < earlier[:, 2:]) & (block[..., 2:] > earlier[:, :2])).all(2)
        overlaps &= (
            placements.canvases[start : start + 256, None] == placements.canvases[: start + 256]
        )
        for upper, lower in zip(*np.nonzero(np.tril(overlaps, start - 1)), strict=True):
            depths[start + upper] = max(depths[start + upper], depths[lower] + 1)
    return depths


def _groups(placements: Placements, sizes: Sequence[Size]) -> list[tuple[Indices, int, int]]:
    """Rows that share a piece and a reduction, in chunks of bounded memory."""
    groups = []
    for piece in np.unique(placements.pieces).tolist():
        rows, (height, width) = np.flatnonzero(placements.pieces == piece), sizes[piece]
        density = ((width, height) / placements.sizes[rows]).min(1)
        reductions = 2 ** np.log2(density / MIN_TEXELS_PER_PIXEL).clip(0, 12).astype(int)
        for reduction in np.unique(reductions).tolist():
            chosen = rows[reductions == reduction]
            step = max(TEXELS_PER_CHUNK * reduction**2 // (height * width), 1)
            groups += [
                (chosen[i : i + step], piece, reduction) for i in range(0, len(chosen), step)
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
