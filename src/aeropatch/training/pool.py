"""Drawing training images at random from a dataset that need not fit in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from aeropatch.sample import Pixels, Region, Sample

CACHE_BYTES = 1 << 30
CROPS_PER_MEGAPIXEL = 16
"""What an image yields, on average, each time that it is decoded."""


class ImagePool:
    """Where the images outgrow the cache, draws come from a window that slides along them.

    Decoding an image costs far more than cropping it, so each decoding must serve many crops.
    """

    def __init__(self, samples: Sequence[Sample], seed: int, capacity_bytes: int = CACHE_BYTES):
        self.samples = [samples[n] for n in np.random.default_rng(seed).permutation(len(samples))]
        # The root gives a crowded image more turns without letting it take over.
        self._weights = np.sqrt([1 + (~sample.labels.ignore).sum() for sample in self.samples])
        self._capacity_bytes, self._held_bytes = capacity_bytes, 0
        self._pixels: dict[Sample, Pixels] = {}
        total_bytes = sum(size for size in map(_size_bytes, samples) if size <= capacity_bytes / 2)
        self._window = len(samples)
        if total_bytes > capacity_bytes:
            self._window = max(int(0.8 * len(samples) * capacity_bytes / total_bytes), 1)
        self._crops_per_image = max(CROPS_PER_MEGAPIXEL * total_bytes / 3e6 / len(samples), 1)

    def draw(self, count: int, drawn_before: int, random: Generator) -> list[Sample]:
        first = int(drawn_before / self._crops_per_image) * (self._window < len(self.samples))
        window = (first + np.arange(self._window)) % len(self.samples)
        weights = self._weights[window]
        return [self.samples[n] for n in random.choice(window, count, p=weights / weights.sum())]

    def read(self, sample: Sample, region: Region) -> Pixels:
        if _size_bytes(sample) > self._capacity_bytes / 2:
            return sample.image.read(region)
        if sample not in self._pixels:
            while self._held_bytes + _size_bytes(sample) > self._capacity_bytes:
                self._held_bytes -= self._pixels.pop(next(iter(self._pixels))).nbytes
            self._pixels[sample] = sample.image.read()
            self._held_bytes += _size_bytes(sample)
        pixels = self._pixels[sample] = self._pixels.pop(sample)  # Now the most recently used.
        left, top, width, height = region
        return pixels[top : top + height, left : left + width]


def _size_bytes(sample: Sample) -> int:
    return 3 * sample.image.width * sample.image.height
