"""What a step shows the detector: windows around objects, or whole images."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from aeropatch.inference import decoded, prefetched, tiles
from aeropatch.render.placement import Floats, Sites, find_sites, place
from aeropatch.sample import Pixels, Region, Sample
from aeropatch.search.victim import Victim
from aeropatch.threat import Threat

JITTER_PX = 32
"""A window slides by up to one coarse cell, so objects meet the detector's grid in every phase."""
POOL_BYTES = 384 << 20
WINDOWS_PER_VISIT = 32
TAKES_PER_TURNOVER = 4
"""Decoding an image costs a fair part of a step, so a full pool takes in new ones slowly."""
MAX_TARGETS = 64


@dataclass(frozen=True, eq=False)
class View:
    """A part of one image. Coordinates are relative to its top-left corner."""

    pixels: Pixels
    sites: Sites
    corners: NDArray[np.float32]
    """(N, 4, 2) every labelled object of the class that touches the view."""
    zones: Floats
    """(N, 4) xyxy around each object and its pieces."""
    scored: NDArray[np.bool_]
    """(N,) the objects that the loss looks at."""
    oriented: bool
    window_size: tuple[int, int] | None = None
    """Image pixels that fill the detector's window. None for a whole image."""

    def cut(self, region: Region) -> "View":
        left, top, width, height = region
        pixels = self.pixels[top : top + height, left : left + width]
        return replace(self.moved_to(region), pixels=pixels)

    def moved_to(self, region: Region) -> "View":
        """The geometry of `region`, which leaves the pixels to the caller."""
        origin = np.array(region[:2])
        zones = self.zones - np.tile(origin, 2)
        near = (zones[:, 2:] > 0).all(1) & (zones[:, :2] < region[2:]).all(1)
        sites = self.sites[near[self.sites.objects]]
        renumbered = (np.cumsum(near) - 1)[sites.objects]
        return replace(
            self,
            sites=replace(sites, centers=sites.centers - origin, objects=renumbered),
            corners=self.corners[near] - origin.astype(np.float32),
            zones=zones[near],
            scored=self.scored[near],
        )


def survey(sample: Sample, label_id: int, threat: Threat) -> View:
    """A whole image's geometry, without reading its pixels."""
    labels, sites = sample.labels.of_class(label_id), find_sites(sample, label_id, threat)
    zones = np.hstack([labels.corners.min(1), labels.corners.max(1)]).astype(np.float64)
    pieces = place(sites, threat).corners.reshape(len(sites), 4 * len(threat.pieces), 2)
    zones[sites.objects, :2] = np.minimum(zones[sites.objects, :2], pieces.min(1))
    zones[sites.objects, 2:] = np.maximum(zones[sites.objects, 2:], pieces.max(1))
    scored = np.isin(np.arange(len(labels)), sites.objects)
    return View(
        np.zeros((0, 0, 3), np.uint8), sites, labels.corners, zones, scored, labels.oriented
    )


def whole_view(sample: Sample, geometry: View, rng: np.random.Generator) -> View:
    """The image, or of a large scene the tile that owns one of its objects."""
    x, y = geometry.sites.centers[rng.integers(len(geometry.sites))]
    region = next(
        region
        for region, core in tiles(sample)
        if core[0] <= x < core[2] and core[1] <= y < core[3]
    )
    view = geometry.moved_to(region)
    centers = view.corners.mean(1)
    inside = np.flatnonzero(view.scored & (centers >= 0).all(1) & (centers <= region[2:]).all(1))
    scored = np.isin(np.arange(len(centers)), rng.permutation(inside)[:MAX_TARGETS])
    return replace(view, pixels=sample.image.read(region), scored=scored)


def window_view(
    sample: Sample, geometry: View, index: int, victim: Victim, side_px: int, slack_px: int
) -> View:
    """A window of `side_px` detector pixels, plus `slack_px`, around one object."""
    scale = np.array(victim.input_scale(sample))
    window = np.round(side_px / scale).astype(int)
    image_size = np.array([sample.image.width, sample.image.height])
    size = np.minimum(window + np.round(slack_px / scale).astype(int), image_size)
    center = geometry.zones[index].reshape(2, 2).mean(0)
    origin = np.round(center - size / 2).clip(0, image_size - size).astype(int)
    region = Region(*origin.tolist(), *size.tolist())
    alone = replace(geometry, scored=np.arange(len(geometry.scored)) == index)
    pixels = sample.image.read(region).copy()
    return replace(alone.moved_to(region), pixels=pixels, window_size=tuple(window.tolist()))


def jittered(view: View, rng: np.random.Generator) -> View:
    if view.window_size is None:
        return view
    slack = np.maximum(np.subtract(view.pixels.shape[1::-1], view.window_size), 0)
    # At an image's edge the object is off-center, and a full slide could leave it outside.
    center = view.corners[view.scored][0].mean(0)
    origin = rng.integers(slack + 1).clip(center + 1 - view.window_size, center).clip(0, slack)
    left, top = origin.astype(int).tolist()
    return view.cut(Region(left, top, *view.window_size))


class Views(Protocol):
    def take(self, count: int, rng: np.random.Generator) -> list[View]: ...


class WholeImages:
    """Every image once in each epoch, in a new order."""

    def __init__(
        self, samples: Sequence[Sample], victim: Victim, threat: Threat, seed: int
    ) -> None:
        self._samples = prefetched(_epochs(samples, seed))
        self._label_id, self._threat = victim.target.label_id, threat

    def take(self, count: int, rng: np.random.Generator) -> list[View]:
        sample = next(self._samples)
        return [whole_view(sample, survey(sample, self._label_id, self._threat), rng)]


class Windows:
    """A pool of cut-outs that fills while the search runs, and turns over if not all fit."""

    def __init__(
        self, samples: Sequence[Sample], victim: Victim, threat: Threat, seed: int, side_px: int
    ) -> None:
        self._victim, self._threat, self._side_px = victim, threat, side_px
        self._samples = _epochs(samples, seed)
        self._unvisited = len(samples)
        self._pool: deque[View] = deque()
        self._bytes = self._takes = 0
        self._holds_all = True

    def take(self, count: int, rng: np.random.Generator) -> list[View]:
        self._refill(count, rng)
        chosen = rng.choice(len(self._pool), count, replace=len(self._pool) < count)
        return [jittered(self._pool[index], rng) for index in chosen]

    def _refill(self, count: int, rng: np.random.Generator) -> None:
        while self._unvisited and len(self._pool) < 8 * count and self._bytes < POOL_BYTES / 2:
            self._visit(rng)
        self._takes += 1
        if self._unvisited or (not self._holds_all and self._takes % TAKES_PER_TURNOVER == 0):
            self._visit(rng)

    def _visit(self, rng: np.random.Generator) -> None:
        sample = decoded(next(self._samples))
        geometry = survey(sample, self._victim.target.label_id, self._threat)
        objects = rng.permutation(geometry.sites.objects)
        self._unvisited = max(self._unvisited - 1, 0)
        self._holds_all &= len(objects) <= WINDOWS_PER_VISIT
        for index in objects[:WINDOWS_PER_VISIT]:
            view = window_view(sample, geometry, index, self._victim, self._side_px, JITTER_PX)
            self._pool.append(view)
            self._bytes += view.pixels.nbytes
        while self._bytes > POOL_BYTES and len(self._pool) > 1:
            self._bytes -= self._pool.popleft().pixels.nbytes
            self._holds_all = False


def _epochs(samples: Sequence[Sample], seed: int) -> Iterator[Sample]:
    for epoch in itertools.count():
        for index in np.random.default_rng([seed, epoch]).permutation(len(samples)):
            yield samples[index]
