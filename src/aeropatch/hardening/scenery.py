"""The clean pictures of lessons: wide mosaics of tight crops, each from some distance."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from aeropatch.sample import Sample
from aeropatch.target import Target
from aeropatch.training.crops import Batch, CropBatches, InputScale, fitting_crop_px
from aeropatch.training.pool import ImagePool

CROP_SHARE = 0.7
"""Of plain training's side: only pixels near a patch have anything new to teach."""
MIN_CROP_PX = 64
MIN_UNIT_PX = 128
"""A batch's area is counted in crops of at least this side, however small the objects."""
MIN_MOSAIC_PX = 320
"""Less shrinks SSDlite's last maps to one cell, where a CPU's bfloat16 gradients are wrong."""
MAX_CROPS_PER_MOSAIC = 16
"""Counted in those units. Narrow mosaics cost accuracy on whole images."""
ZOOM_SHARES = {0.5: 0.15, 1.0: 0.45, 1.35: 0.25}
"""Of the batches, cut around the target however rare it is. The rest show any image and class.

Patches often draw a small object, and the model must not answer by ignoring real ones, so some are
distant. More are close: the larger an object, the more pixels its patch has to work with.
"""


class Scenery:
    """A batch has about the area of `crops` crops that each hold a large object."""

    def __init__(
        self, samples: Sequence[Sample], target: Target, scale: InputScale, crops: int, seed: int
    ) -> None:
        self._scale, self._crops, self._seed = scale, crops, seed
        focused = _focused(samples, target)
        self.roomy_px = fitting_crop_px(focused, scale)
        near = ImagePool(focused, seed)
        broad = near if focused == list(samples) else ImagePool(samples, seed)
        self._streams = [self._stream(near, zoom, CROP_SHARE * zoom) for zoom in ZOOM_SHARES]
        self._streams.append(self._stream(broad, zoom=1, side_share=1))

    def draw(self, step: int, rng: Generator) -> Batch:
        """On the CPU."""
        stream = np.searchsorted(np.cumsum(list(ZOOM_SHARES.values())), rng.random())
        return self._streams[stream](step)

    def _stream(self, pool: ImagePool, zoom: float, side_share: float) -> CropBatches:
        def scale(width: int, height: int) -> tuple[float, float]:
            x, y = self._scale(width, height)
            return x * zoom, y * zoom

        crop_px = max(32 * round(side_share * self.roomy_px / 32), MIN_CROP_PX)
        mosaics = math.ceil(self._crops / MAX_CROPS_PER_MOSAIC)
        unit_px = max(CROP_SHARE * self.roomy_px, MIN_UNIT_PX)
        span_px = max(unit_px * math.sqrt(self._crops / mosaics), MIN_MOSAIC_PX)
        grid = math.ceil(span_px / crop_px)
        shape = {"crops": mosaics * grid**2, "crop_px": crop_px, "grid": grid}
        return CropBatches(
            pool.samples, scale, **shape, pool=pool, pace=self._crops, seed=self._seed
        )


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
