"""Cuts a large scene into separate parts, so that one image can be split."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from aeropatch.files import hash_values
from aeropatch.sample import ImageSource, Labels, Pixels, Region, Sample

SMALLEST_PART_PX = 1024
MOST_PARTS_A_SIDE = 4


@dataclass(frozen=True, eq=False)
class Part:
    """A region of another image."""

    whole: ImageSource
    region: Region

    @property
    def width(self) -> int:
        return self.region.width

    @property
    def height(self) -> int:
        return self.region.height

    @property
    def content_hash(self) -> str:
        return hash_values(self.whole.content_hash, self.region)

    def read(self, region: Region | None = None) -> Pixels:
        left, top, width, height = region or Region(0, 0, self.width, self.height)
        return self.whole.read(
            Region(self.region.left + left, self.region.top + top, width, height)
        )


def cut_into_parts(sample: Sample) -> list[Sample]:
    """Parts that do not overlap, each a scene of its own. A small image stays whole."""
    columns, rows = _spans(sample.image.width), _spans(sample.image.height)
    if len(columns) == len(rows) == 1:
        return [sample]
    if sample.view_size != (sample.image.width, sample.image.height):
        # However small the parts, a detector sees them at the scale of the whole scene's tiles.
        sample = replace(sample, tile_px=max(sample.view_size))
    parts = []
    for (top, height), (left, width) in itertools.product(rows, columns):
        region, name = Region(left, top, width, height), f"{sample.name}@{left},{top}"
        image, labels = Part(sample.image, region), _labels_within(sample.labels, region)
        parts.append(replace(sample, name=name, image=image, labels=labels, scene=name))
    return parts


def _spans(length: int) -> list[tuple[int, int]]:
    count = min(max(length // SMALLEST_PART_PX, 1), MOST_PARTS_A_SIDE)
    edges = (length * index // count for index in range(count + 1))
    return [(start, stop - start) for start, stop in itertools.pairwise(edges)]


def _labels_within(labels: Labels, region: Region) -> Labels:
    """An object that a cut runs through is ignored on both sides."""
    corners = labels.corners - np.array(region[:2], dtype=np.float32)
    clipped = corners.clip(0, np.array(region[2:], dtype=np.float32))
    cut = (clipped != corners).any((1, 2))
    moved = replace(labels, corners=clipped, ignore=labels.ignore | cut, crowd=labels.crowd | cut)
    return moved[(np.ptp(clipped, axis=1) > 0).all(1)]
