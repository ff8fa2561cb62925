"""Weather over a whole image, as layers that do not depend on its pixels, so gradients pass.

Sizes are in pixels and amounts are per pixel: a small window looks like a cut-out of a large image.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from aeropatch.threat import Weather

Floats = NDArray[np.float32]
LEAF_COLORS = np.array(
    [(0.80, 0.42, 0.10), (0.66, 0.22, 0.09), (0.84, 0.64, 0.16), (0.45, 0.27, 0.12)], np.float32
)


class Specks(NamedTuple):
    """Small ellipses strewn over the image. Each pair is a range drawn for every speck."""

    per_megapixel: float
    length_px: tuple[float, float]
    width_px: tuple[float, float]
    angle_deg: tuple[float, float]
    """Of the length, from the vertical."""
    opacity: tuple[float, float]


def apply_weather(images: Tensor, kind: Weather, rng: np.random.Generator) -> Tensor:
    """(B, 3, H, W) in [0, 1] under one kind of weather, drawn anew for each image.

    The draws depend only on `rng` and the images' size.
    """
    if kind == "none" or not len(images):
        return images
    return torch.stack([_EFFECTS[kind](image, rng) for image in images])


def clouds(image: Tensor, cell_px: int, rng: np.random.Generator) -> Tensor:
    """(1, H, W) smooth noise, mean 0 and deviation about 1, with features `cell_px` across."""
    height, width = image.shape[-2:]
    top, left = rng.integers(cell_px, size=2) + cell_px
    coarse = image.new_tensor(rng.normal(size=(1, 1, height // cell_px + 4, width // cell_px + 4)))
    # Bicubic is slow at full size, so it only rounds the shapes off.
    rounded = functional.interpolate(coarse, scale_factor=4, mode="bicubic")
    field = functional.interpolate(rounded, scale_factor=cell_px / 4, mode="bilinear")
    return field[0, :, top : top + height, left : left + width]


def _bright_sun(image: Tensor, rng: np.random.Generator) -> Tensor:
    warm = _color(image, 1.04, 1.0, 0.92) * rng.uniform(1.25, 1.5)
    return (image * warm - 0.02).clamp(0, 1)


def _dim_sun(image: Tensor, rng: np.random.Generator) -> Tensor:
    light = rng.uniform(0.5, 0.7) + 0.03 * clouds(image, 192, rng)
    return _faded(image, 0.2) * _color(image, 0.95, 0.98, 1.05) * light


def _fog(image: Tensor, rng: np.random.Generator) -> Tensor:
    wisps = 0.3 * clouds(image, 160, rng) + 0.1 * clouds(image, 48, rng)
    optical_depth = rng.uniform(0.35, 0.75) * wisps.exp()
    return torch.lerp(_color(image, 0.84, 0.85, 0.87), image, (-optical_depth).exp())


def _snow(image: Tensor, rng: np.random.Generator) -> Tensor:
    white = _color(image, 0.96, 0.97, 1.0)
    drifts = clouds(image, 40, rng) + 0.6 * clouds(image, 8, rng)
    settled = torch.lerp(_faded(image, 0.4), white, 0.12 + 0.25 * (1.5 * drifts - 1).sigmoid())
    flakes = Specks(rng.uniform(5000, 10000), (1.2, 3.6), (1.0, 2.4), (-40, 40), (0.5, 1))
    return torch.lerp(settled, white, _strew(image, flakes, rng)[0])


def _rain(image: Tensor, rng: np.random.Generator) -> Tensor:
    slant = rng.uniform(-20, 20)
    drops = Specks(rng.uniform(2000, 3500), (9, 22), (0.7, 1.2), (slant - 2, slant + 2), (0.2, 0.5))
    overcast = _faded(image, 0.3) * rng.uniform(0.68, 0.8) + _color(image, 0.04, 0.05, 0.07)
    return torch.lerp(overcast, _color(image, 0.82, 0.85, 0.9), _strew(image, drops, rng)[0])


def _leaves(image: Tensor, rng: np.random.Generator) -> Tensor:
    leaves = Specks(rng.uniform(4000, 8000), (3, 6), (1.8, 3.2), (-90, 90), (0.9, 1))
    cover, tone = _strew(image, leaves, rng)
    # The wind gathers leaves into heaps and leaves other ground bare.
    heaps = (3 * clouds(image, 56, rng) + 1.5).sigmoid()
    colors = image.new_tensor(LEAF_COLORS).T[:, (tone[0] * len(LEAF_COLORS)).long()]
    return torch.lerp(image * _color(image, 1.0, 0.96, 0.88), colors, cover * heaps)


_EFFECTS: dict[Weather, Callable[[Tensor, np.random.Generator], Tensor]] = {
    "bright-sun": _bright_sun,
    "dim-sun": _dim_sun,
    "snow": _snow,
    "rain": _rain,
    "fog": _fog,
    "leaves": _leaves,
}


def _color(image: Tensor, *rgb: float) -> Tensor:
    return image.new_tensor(rgb)[:, None, None]


def _faded(image: Tensor, share: float) -> Tensor:
    return torch.lerp(image, image.mean(0, keepdim=True), share)


def _strew(image: Tensor, specks: Specks, rng: np.random.Generator) -> Tensor:
    """(2, 1, H, W): the specks' opacity, and a number in [0, 1) that each speck keeps."""
    reach = math.ceil(specks.length_px[1] / 2)
    height, width = (side + 2 * reach for side in image.shape[-2:])
    count = rng.poisson(specks.per_megapixel * height * width / 1e6)
    sprites = _ellipses(specks, count, reach, rng)
    tops, lefts = rng.integers(height, size=count), rng.integers(width, size=count)
    speck, row, column = sprites.nonzero()
    canvas = np.zeros((2, height + 2 * reach, width + 2 * reach), np.float32)
    where = (tops[speck] + row, lefts[speck] + column)
    np.maximum.at(canvas[0], where, sprites[speck, row, column])
    np.maximum.at(canvas[1], where, rng.uniform(0, 0.99, count).astype(np.float32)[speck])
    return torch.from_numpy(canvas[:, None, 2 * reach : height, 2 * reach : width]).to(image)


def _ellipses(specks: Specks, count: int, reach: int, rng: np.random.Generator) -> Floats:
    """(count, 2 reach + 1, 2 reach + 1) opacities, with edges one pixel soft."""
    length, width, angle, opacity, shift_x, shift_y = (
        rng.uniform(*bounds, size=(count, 1, 1)).astype(np.float32)
        for bounds in (*specks[1:], (-0.5, 0.5), (-0.5, 0.5))
    )
    steps = np.arange(-reach, reach + 1, dtype=np.float32)
    x, y = steps + shift_x, steps[:, None] + shift_y
    sine, cosine = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    along, across = (x * sine + y * cosine) * (width / length), x * cosine - y * sine
    inside = width / 2 + 0.5 - np.sqrt(along**2 + across**2)
    return np.asarray(inside.clip(0, 1) * opacity, dtype=np.float32)
