"""Whether two images show the same thing, judged on small grey copies."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from aeropatch import progress
from aeropatch.data.images import preview
from aeropatch.sample import ImageSource

THUMBNAIL_PX = 64
NEAR_DUPLICATE = 0.6
"""The least agreement of two images' textures, from -1 to 1. Unrelated ones reach about 0.2."""
OVERLAPPING = 0.3
"""The same, at full thumbnail detail and once one image is shifted onto the other."""
_FLAT_LEVELS = 1
_LEAST_TEXTURE = 0.25
_ROWS_AT_ONCE = 512

Thumbnail = NDArray[np.uint8]
_thumbnails: WeakKeyDictionary[ImageSource, Thumbnail] = WeakKeyDictionary()


def thumbnail(image: ImageSource) -> Thumbnail:
    if image not in _thumbnails:
        _thumbnails[image] = np.asarray(preview(image, THUMBNAIL_PX, THUMBNAIL_PX).convert("L"))
    return _thumbnails[image]


def near_duplicates(images: Sequence[ImageSource]) -> Iterator[tuple[int, int]]:
    """Index pairs that join each copy to an earlier one, however it was resized or re-encoded."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        made = pool.map(_signature, images)
        signatures = np.array([*progress.track(made, len(images), "Comparing images")])
    for start in range(0, len(images), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        alike = np.tril(signatures[start:stop] @ signatures[:stop].T >= NEAR_DUPLICATE, start - 1)
        for row in np.flatnonzero(alike.any(1)).tolist():
            # Copies of copies join up by themselves, so a few links for each image are enough.
            yield from ((early, start + row) for early in np.flatnonzero(alike[row])[:8].tolist())


def overlap(one: ImageSource, other: ImageSource) -> bool:
    """Whether one is the other, shifted by less than half its size, as in neighbouring frames."""
    if (one.width, one.height) != (other.width, other.height):
        return False
    first, second = (_texture(thumbnail(image).astype(np.float32)) for image in (one, other))
    side = len(first)
    spectra = np.fft.rfft2(np.stack([first, second]), (2 * side, 2 * side))
    sums = np.fft.irfft2(spectra[0] * spectra[1].conj())
    shared = np.abs(np.arange(2 * side) - side)  # The rows in common at each shift.
    area = np.outer(shared, shared)
    enough = area >= side**2 / 2
    return bool((sums[enough] / area[enough]).max() >= OVERLAPPING)


def _signature(image: ImageSource) -> NDArray[np.float32]:
    """A unit vector, or zeros for an image too plain to tell from others."""
    half = THUMBNAIL_PX // 2
    signs = _texture(thumbnail(image).reshape(half, 2, half, 2).mean((1, 3), np.float32)).ravel()
    textured = np.count_nonzero(signs)
    return signs * (textured**-0.5 if textured >= _LEAST_TEXTURE * len(signs) else 0)


def _texture(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """1 where a pixel is lighter than its neighbours, -1 where darker, 0 where flat."""
    around = (grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]) / 4
    difference = grey[1:-1, 1:-1] - around
    signs: NDArray[np.float32] = np.sign(difference) * (np.abs(difference) >= _FLAT_LEVELS)
    return signs
