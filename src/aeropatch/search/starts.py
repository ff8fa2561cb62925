"""First pictures for a search. Local optima lie far apart, so the start matters."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from aeropatch.sample import as_tensor
from aeropatch.search.artwork import resized
from aeropatch.search.views import View

Start = Callable[[tuple[int, int], Sequence[View], np.random.Generator], Tensor]
"""Makes (3, height, width) colours, given the size and some training views."""


def noise(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.random((3, *size), dtype=np.float32))


def plain(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    """The colour of some ground, which cuts an object in pieces and gives no sign of a patch."""
    pixels = views[int(rng.integers(len(views)))].pixels
    color = np.median(pixels[::4, ::4], axis=(0, 1)) / 255
    return torch.tensor(color).float()[:, None, None].repeat(1, *size)


def rings(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    """Nested bands of pure colours. Such bold patterns hold at any angle and any size, and gradient
    steps from a busy start rarely reach them."""
    rows, columns = (torch.linspace(-1, 1, side).abs() for side in size)
    roundness = float(rng.choice([2, 4, 16]))
    radii = (rows[:, None] ** roundness + columns**roundness) ** (1 / roundness)
    edges = torch.from_numpy(np.sort(rng.uniform(0.3, 1, rng.integers(4)))).float()
    colors = torch.from_numpy(rng.integers(2, size=(3, len(edges) + 1))).float()
    return colors[:, torch.bucketize(radii, edges)]


def blotches(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    cells = int(rng.integers(2, 7))
    return _stretched(resized(noise((cells, cells), views, rng), size))


def small_object(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    """A real object shrunk onto the piece, which draws the detector's box away from its host."""
    view = views[int(rng.integers(len(views)))]
    corners = view.corners[rng.choice(np.flatnonzero(view.scored))]
    return _stretched(resized(_cut(view, corners.min(0), corners.max(0)), size))


def fragment(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    """A part of a real object, such as a wing, which joins its host to make a wrong outline."""
    view = views[int(rng.integers(len(views)))]
    corners = view.corners[rng.choice(np.flatnonzero(view.scored))]
    extent = np.ptp(corners, axis=0)
    center, half = corners.mean(0) + rng.uniform(-0.3, 0.3, 2) * extent, rng.uniform(0.1, 0.3)
    low, high = center - half * extent.max(), center + half * extent.max()
    return _stretched(resized(_cut(view, low, high), size))


def scenery(size: tuple[int, int], views: Sequence[View], rng: np.random.Generator) -> Tensor:
    """A random part of a real image."""
    view = views[int(rng.integers(len(views)))]
    side = np.ptp(view.corners[view.scored][0], axis=0).max() * rng.uniform(0.3, 1)
    low = rng.uniform(0, 1, 2) * (np.array(view.pixels.shape[1::-1]) - side)
    return _stretched(resized(_cut(view, low, low + side), size))


def _cut(view: View, low: np.ndarray, high: np.ndarray) -> Tensor:
    left, top = low.clip(0, np.array(view.pixels.shape[1::-1]) - 1).astype(int)
    right, bottom = np.maximum(high.astype(int), (left + 1, top + 1))
    return as_tensor(view.pixels[top:bottom, left:right]).contiguous()


def _stretched(colors: Tensor) -> Tensor:
    """At full contrast, as every strong patch ends up."""
    low, high = colors.quantile(0.1), colors.quantile(0.9)
    return ((colors - low) / (high - low).clamp(min=0.05)).clamp(0, 1)
