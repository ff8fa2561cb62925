"""What a step shows the detector: windows around objects, or whole images."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from aeropatch.inference import decoded, prefetched, tiles
from aeropatch.render.placement import Floats, Sites, find_sites, place
from aeropatch.sample import Pixels, Region, Sample
from aeropatch.search.victim import WINDOW_MULTIPLE, Victim
from aeropatch.threat import Threat

JITTER_PX = 32
"""A window slides by up to one coarse cell, so objects meet the detector's grid in every phase."""
CONTEXT_PX = 16
WIDE_SHARE = 1.6
"""The side of the windows for objects that the usual ones would cut, as a share of theirs. Large
objects give a patch the most pixels, and on a hardened model they are what is left to attack."""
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
    side_px: int | None = None
    """That window's side in the detector's pixels."""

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


def window_sides(side_px: int) -> tuple[int, int]:
    """The usual side and the wide one."""
    return side_px, math.ceil(WIDE_SHARE * side_px / WINDOW_MULTIPLE) * WINDOW_MULTIPLE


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
    sample: Sample, geometry: View, index: int, victim: Victim, sides_px: Sequence[int]
) -> View:
    """The first of the windows that holds one object, else the last, with room to slide in."""
    scale = np.array(victim.input_scale(sample))
    span_px = (np.ptp(geometry.zones[index].reshape(2, 2), axis=0) * scale).max()
    side_px = next((side for side in sides_px if span_px + CONTEXT_PX <= side), sides_px[-1])
    window = np.round(side_px / scale).astype(int)
    image_size = np.array([sample.image.width, sample.image.height])
    size = np.minimum(window + np.round(JITTER_PX / scale).astype(int), image_size)
    center = geometry.zones[index].reshape(2, 2).mean(0)
    origin = np.round(center - size / 2).clip(0, image_size - size).astype(int)
    region = Region(*origin.tolist(), *size.tolist())
    alone = replace(geometry, scored=np.arange(len(geometry.scored)) == index)
    pixels = sample.image.read(region).copy()
    return replace(
        alone.moved_to(region), pixels=pixels, window_size=tuple(window.tolist()), side_px=side_px
    )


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
    def take(self, rng: np.random.Generator) -> list[View]:
        """The views of one batch."""


class WholeImages:
    """Every image once in each epoch, in a new order."""

    def __init__(
        self, samples: Sequence[Sample], victim: Victim, threat: Threat, seed: int
    ) -> None:
        self._samples = prefetched(_epochs(samples, seed))
        self._label_id, self._threat = victim.target.label_id, threat

    def take(self, rng: np.random.Generator) -> list[View]:
        sample = next(self._samples)
        return [whole_view(sample, survey(sample, self._label_id, self._threat), rng)]


class Windows:
    """A pool of cut-outs that fills while the search runs, and turns over if not all fit."""

    def __init__(
        self,
        samples: Sequence[Sample],
        victim: Victim,
        threat: Threat,
        seed: int,
        counts: Mapping[int, int],
    ) -> None:
        """`counts` gives the windows in a batch for each side, smallest first."""
        self._victim, self._threat, self._counts = victim, threat, counts
        self._samples = _epochs(samples, seed)
        self._unvisited = len(samples)
        self._pool: deque[View] = deque()
        self._bytes = self._takes = 0
        self._holds_all = True

    def take(self, rng: np.random.Generator) -> list[View]:
        """Windows of one side, which comes up as often as its objects do."""
        self._refill(rng)
        side_px = self._pool[rng.integers(len(self._pool))].side_px or 0
        alike, count = (
            [view for view in self._pool if view.side_px == side_px],
            self._counts[side_px],
        )
        chosen = rng.choice(len(alike), count, replace=len(alike) < count)
        return [jittered(alike[index], rng) for index in chosen]

    def _refill(self, rng: np.random.Generator) -> None:
        enough = 8 * max(self._counts.values())
        while self._unvisited and len(self._pool) < enough and self._bytes < POOL_BYTES / 2:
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
            view = window_view(sample, geometry, index, self._victim, list(self._counts))
            self._pool.append(view)
            self._bytes += view.pixels.nbytes
        while self._bytes > POOL_BYTES and len(self._pool) > 1:
            self._bytes -= self._pool.popleft().pixels.nbytes
            self._holds_all = False


def _epochs(samples: Sequence[Sample], seed: int) -> Iterator[Sample]:
    for epoch in itertools.count():
        for index in np.random.default_rng([seed, epoch]).permutation(len(samples)):
            yield samples[index]
