"""Training batches: augmented crops around objects, and some background."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor

from aeropatch import distributed
from aeropatch.boxes import XYXY_TO_CORNERS, Boxes
from aeropatch.sample import Labels, Pixels, Region, Sample, as_tensor
from aeropatch.training.pool import ImagePool

InputScale = Callable[[int, int], tuple[float, float]]
"""An image's width and height to the x and y factors by which the detector resizes it."""
_Cut = tuple[Pixels, list[Boxes]]

BACKGROUND_SHARE = 0.3
MAX_ZOOM = 1.4
MIN_VISIBLE_SHARE = 0.55
"""An object that a crop cuts to less than this is neither an object nor background."""
MIN_MOSAIC_PX = 320
"""Less shrinks SSDlite's last maps to one cell, where a CPU's bfloat16 gradients are wrong."""
PADDING_GREY = 114


class Batch(NamedTuple):
    images: Tensor
    """(B, 3, H, W) RGB in [0, 1], at the scale the detector sees."""
    truth: list[Boxes]
    """For each image. Label -1 and the `ignore` flag mark what the loss must pass over."""


class CropBatches:
    """`batches(step)` depends only on the seed, the step and the process's rank.

    Crops are joined `grid` by `grid`, so that most of what a network sees is far from its zero
    padding, as it is in a whole image. Batches of other shapes can share one `pool`, if each
    moves along it at the same `pace`, in crops for each step.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        input_scale: InputScale,
        *,
        crops: int = 16,
        crop_px: int | None = None,
        grid: int = 2,
        pool: ImagePool | None = None,
        pace: int | None = None,
        seed: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.input_scale, self.seed, self.device = input_scale, seed, device
        self.grid, self.mosaics = grid, -(-crops // grid**2)
        self.crop_px = crop_px or fitting_crop_px(samples, input_scale)
        # On a CPU, a thread that cuts the next batch would only take cores from this one.
        self.looks_ahead = torch.device(device).type != "cpu" and pool is None
        self._pool = pool or ImagePool(samples, seed)
        self._pace = pace or self.mosaics * grid**2
        self._cutter = ThreadPoolExecutor(1)  # One, as the pool is not thread-safe.
        self._next: dict[tuple[int, int], Future[_Cut]] = {}

    def __call__(self, step: int) -> Batch:
        cut = self._cut_ahead if self.looks_ahead else self._cut
        pixels, truth = cut(step, distributed.rank())
        return Batch(as_tensor(pixels, self.device), [boxes.to(self.device) for boxes in truth])

    def _cut_ahead(self, step: int, rank: int) -> _Cut:
        current = self._next.get((step, rank)) or self._cutter.submit(self._cut, step, rank)
        self._next = {(step + 1, rank): self._cutter.submit(self._cut, step + 1, rank)}
        return current.result()

    def _cut(self, step: int, rank: int) -> _Cut:
        random = np.random.default_rng([self.seed, step, rank])
        count = self.mosaics * self.grid**2
        drawn = self._pool.draw(count, step * self._pace, random)
        mosaics = [self._mosaic(drawn[n :: self.mosaics], random) for n in range(self.mosaics)]
        return np.stack([pixels for pixels, _ in mosaics]), [truth for _, truth in mosaics]

    def _mosaic(self, samples: Sequence[Sample], random: Generator) -> tuple[Pixels, Boxes]:
        side, span = self.crop_px, self.grid * self.crop_px
        canvas, parts = np.empty((span, span, 3), dtype=np.uint8), []
        corners = product(range(0, span, side), repeat=2)
        for sample, (left, top) in zip(samples, corners, strict=True):
            pixels, truth = self._crop(sample, random)
            canvas[top : top + side, left : left + side] = pixels
            parts.append(replace(truth, corners=truth.corners + np.array((left, top), np.float32)))
        return canvas, Labels.concatenate(parts).boxes

    def _crop(self, sample: Sample, random: Generator) -> tuple[Pixels, Labels]:
        view = _View.draw(sample, self.crop_px, self.input_scale, random)
        picture = Image.fromarray(self._pool.read(sample, view.region))
        picture = picture.resize((view.width_px, view.height_px), Image.Resampling.BILINEAR)
        pixels = np.full((self.crop_px, self.crop_px, 3), PADDING_GREY, dtype=np.uint8)
        pixels[: view.height_px, : view.width_px] = _relit(picture, random)
        return _flipped(pixels, view.truth(sample), random)


def fitting_crop_px(samples: Sequence[Sample], input_scale: InputScale) -> int:
    """A side, a multiple of 32, that holds nine objects in ten with room around them."""
    lengths = [
        np.ptp(sample.labels.corners[~sample.labels.ignore], axis=1).max(1)
        * max(input_scale(*sample.view_size))
        for sample in samples
    ]
    large_px = np.quantile(np.concatenate(lengths), 0.9)
    return int(np.clip(32 * np.ceil(1.5 * large_px / 32), 96, 640))


@dataclass(frozen=True)
class _View:
    """A region of an image, and its size within the crop."""

    region: Region
    width_px: int
    height_px: int

    @staticmethod
    def draw(sample: Sample, crop_px: int, input_scale: InputScale, random: Generator) -> "_View":
        size = np.array([sample.image.width, sample.image.height])
        zoom = MAX_ZOOM ** random.uniform(-1, 1)
        scale = zoom * np.array(input_scale(*sample.view_size))
        extent = np.clip(np.ceil(crop_px / scale), 1, size)
        objects = sample.labels.corners[~sample.labels.ignore]
        if len(objects) and random.random() >= BACKGROUND_SHARE:
            target = objects[random.integers(len(objects))]
            slack = np.maximum(extent - np.ptp(target, axis=0), extent / 4)
            center = target.mean(0) + random.uniform(-0.5, 0.5, 2) * slack
        else:
            center = random.uniform(0, size)
        corner = np.clip(center - extent / 2, 0, size - extent)
        width_px, height_px = np.clip(np.round(extent * scale), 1, crop_px)
        return _View(Region(*map(int, (*corner, *extent))), int(width_px), int(height_px))

    def truth(self, sample: Sample) -> Labels:
        left, top, width, height = self.region
        size = np.array((self.width_px, self.height_px), np.float32)
        corners = (sample.labels.corners - np.array((left, top), np.float32)) * (
            size / (width, height)
        )
        low, high = corners.min(1), corners.max(1)
        inside = np.hstack([low.clip(0, size), high.clip(0, size)])
        shown = (inside[:, 2:] - inside[:, :2]).prod(1)
        ignore = sample.labels.ignore | (shown <= MIN_VISIBLE_SHARE * (high - low).prod(1))
        keeps_outline = (~ignore & sample.labels.oriented)[:, None, None]
        corners = np.where(keeps_outline, corners, inside[:, XYXY_TO_CORNERS].reshape(-1, 4, 2))
        labels = replace(sample.labels, corners=corners.astype(np.float32), ignore=ignore)
        return labels[shown > 0]


def _relit(picture: Image.Image, random: Generator) -> Pixels:
    """Random contrast, brightness and color cast."""
    gains = random.uniform(0.7, 1.3) * random.uniform(0.92, 1.08, (3, 1))
    curves = (np.arange(256) - 128) * gains + 128 + random.uniform(-30, 30)
    return np.asarray(picture.point(curves.clip(0, 255).astype(int).ravel().tolist()))


def _flipped(pixels: Pixels, truth: Labels, random: Generator) -> tuple[Pixels, Labels]:
    """One of the square's eight symmetries: an overhead image has no up."""
    corners = truth.corners.copy()
    for axis in (0, 1):
        if random.random() < 0.5:
            pixels, corners[..., axis] = np.flip(pixels, 1 - axis), len(pixels) - corners[..., axis]
    if random.random() < 0.5:
        pixels, corners = pixels.swapaxes(0, 1), corners[..., ::-1]
    return pixels, replace(truth, corners=corners)
