"""The clean pictures of lessons: wide mosaics of tight crops, each from some distance."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from aeropatch.sample import Sample
from aeropatch.target import Target
from aeropatch.training.crops import MIN_MOSAIC_PX, Batch, CropBatches, InputScale, fitting_crop_px
from aeropatch.training.pool import CACHE_BYTES, ImagePool

CROP_SHARE = 0.7
"""Of plain training's side: only pixels near a patch have anything new to teach."""
MIN_CROP_PX = 64
MIN_UNIT_PX = 128
"""A batch's area is counted in crops of at least this side, however small the objects."""
MAX_CROPS_PER_MOSAIC = 16
"""Counted in those units. Narrow mosaics cost accuracy on whole images."""
LARGE_QUANTILE = 0.7


class Shot(NamedTuple):
    """One kind of batch."""

    images: Literal["target", "large", "any"]
    """Those with the target, however rare; those where it is largest; or all, with every class."""
    zoom: float
    side: float
    """Of the crops, as a share of plain training's."""
    share: float


SHOTS = (
    # Patches often draw a small object, and the model must not answer by ignoring real ones.
    Shot("target", zoom=0.5, side=0.35, share=0.15),
    Shot("target", zoom=1.0, side=0.7, share=0.33),
    # The larger an object, the more pixels its patch has to work with.
    Shot("target", zoom=1.35, side=0.95, share=0.19),
    Shot("large", zoom=1.15, side=1.25, share=0.2),
    Shot("any", zoom=1.0, side=1.0, share=0.13),
)


class Scenery:
    """A batch has about the area of `crops` crops that each hold a large object."""

    def __init__(
        self, samples: Sequence[Sample], target: Target, scale: InputScale, crops: int, seed: int
    ) -> None:
        self._scale, self._crops, self._seed = scale, crops, seed
        focused = _focused(samples, target)
        self.roomy_px = fitting_crop_px(focused, scale)
        near = ImagePool(focused, seed)
        pools = {
            "target": near,
            "large": ImagePool(_largest(focused, scale), seed, CACHE_BYTES // 4),
            "any": near if focused == list(samples) else ImagePool(samples, seed),
        }
        self._streams = [self._stream(pools[shot.images], shot.zoom, shot.side) for shot in SHOTS]

    def draw(self, step: int, rng: Generator) -> Batch:
        """On the CPU."""
        return self._streams[rng.choice(len(SHOTS), p=[shot.share for shot in SHOTS])](step)

    def _stream(self, pool: ImagePool, zoom: float, side_share: float) -> CropBatches:
        def scale(width: int, height: int) -> tuple[float, float]:
            x, y = self._scale(width, height)
            return x * zoom, y * zoom

        crop_px = max(32 * round(side_share * self.roomy_px / 32), MIN_CROP_PX)
        mosaics = math.ceil(self._crops / MAX_CROPS_PER_MOSAIC)
        unit_px = max(CROP_SHARE * self.roomy_px, MIN_UNIT_PX)
        span_px = max(unit_px * math.sqrt(self._crops / mosaics), MIN_MOSAIC_PX)
        grid = math.ceil(span_px / crop_px)
        return CropBatches(
            pool.samples,
            scale,
            crops=mosaics * grid**2,
            crop_px=crop_px,
            grid=grid,
            pool=pool,
            pace=self._crops,
            seed=self._seed,
        )


def _largest(samples: Sequence[Sample], scale: InputScale) -> list[Sample]:
    """The images whose objects look largest to the detector."""
    sizes = [
        np.median(one.labels.sizes_px[~one.labels.ignore]) * max(scale(*one.view_size))
        for one in samples
    ]
    return list(itertools.compress(samples, sizes >= np.quantile(sizes, LARGE_QUANTILE)))


def _focused(samples: Sequence[Sample], target: Target) -> list[Sample]:
    """The images that show the target, without the labels of other classes."""
    focused = []
    for sample in samples:
        own = sample.labels[np.isin(sample.labels.class_ids, (target.label_id, -1))]
        if not own.ignore.all():
            focused.append(
                sample if len(own) == len(sample.labels) else replace(sample, labels=own)
            )
    return focused
