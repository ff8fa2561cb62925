"""Where each piece goes on each object. NumPy only: drawing is separate from rendering."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from aeropatch.errors import InputError
from aeropatch.sample import Labels, Sample
from aeropatch.threat import Piece, Threat

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
NOISE_OFFSETS = 1 << 18
MIN_USEFUL_SIDE_PX = 3
"""A piece narrower than this blurs into its surroundings."""
_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


@dataclass(frozen=True, eq=False)
class _Rows:
    """Parallel arrays that are selected and joined together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, index: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, column.name)[index] for column in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))


@dataclass(frozen=True, eq=False)
class Sites(_Rows):
    """The objects that receive a patch, each with the frame that pieces are laid out in."""

    objects: Indices
    """(N,) rows of `sample.labels.of_class(...)`."""
    centers: Floats
    """(N, 2) pixels."""
    extents: Floats
    """(N, 2) the box's size along the frame's x and y."""
    headings: Floats
    """(N,) the frame's x axis in radians, clockwise on the screen."""
    sizes_px: Floats
    px_per_m: Floats
    canvases: Indices
    """(N,) which image of a batch each lies in."""


@dataclass(frozen=True, eq=False)
class Placements(_Rows):
    """One row for each piece on each object. Later rows lie on top."""

    canvases: Indices
    pieces: Indices
    centers: Floats
    sizes: Floats
    """(K, 2) width and height in pixels."""
    angles: Floats
    contrasts: Floats
    brightnesses: Floats
    noises: Floats
    noise_offsets: Indices

    @property
    def corners(self) -> Floats:
        """(K, 4, 2)."""
        offsets = _CORNER_SIGNS * self.sizes[:, None] / 2
        return self.centers[:, None] + turned(offsets, self.angles[:, None])

    def shifted(self, shift: tuple[float, float]) -> Self:
        return replace(self, centers=self.centers + shift)


def find_sites(sample: Sample, class_id: int, threat: Threat) -> Sites:
    """Every counted object of the class, less those where the threat would cover a neighbour."""
    labels = sample.labels.of_class(class_id)
    objects = np.flatnonzero(~labels.ignore)
    counted = labels[objects]
    long_headings, long_extents = _long_axes(counted)
    upright = np.ptp(counted.corners, axis=1).astype(np.float64)
    sites = Sites(
        objects=objects,
        centers=counted.corners.mean(1, dtype=np.float64),
        extents=long_extents if threat.follow_heading else upright,
        headings=long_headings * threat.follow_heading,
        sizes_px=counted.sizes_px.astype(np.float64),
        px_per_m=_px_per_m(sample, threat, long_extents[:, 0]),
        canvases=np.zeros_like(objects),
    )
    if threat.avoid_neighbors and len(sites):
        return sites[~_covers_neighbor(sites, threat, sample.labels[~sample.labels.crowd])]
    return sites


def patchable(samples: Sequence[Sample], class_id: int, threat: Threat) -> list[Sample]:
    """Those with at least one site."""
    return [sample for sample in samples if len(find_sites(sample, class_id, threat))]


def place(sites: Sites, threat: Threat) -> Placements:
    """The intended placement, with nothing drawn at random."""
    count = len(sites)
    return _lay_out(sites, threat, np.zeros(count), np.ones(count))


def draw(
    sites: Sites, threat: Threat, rng: np.random.Generator, placement_error: float = 0
) -> Placements:
    """`placement_error` is in object sizes. Every call takes the same numbers from `rng`."""
    ranges, count, pieces = threat.variation, len(sites), len(threat.pieces)
    turn = np.radians(rng.uniform(-1, 1, count) * ranges.rotation_deg)
    scale = rng.uniform(*ranges.scale, count)
    miss = np.stack([placement_error * sites.sizes_px, np.zeros(count)], axis=1)
    missed = replace(sites, centers=sites.centers + turned(miss, rng.uniform(0, 2 * np.pi, count)))
    return replace(
        _lay_out(missed, threat, turn, scale),
        contrasts=rng.uniform(*ranges.contrast, count).repeat(pieces),
        brightnesses=(rng.uniform(-1, 1, count) * ranges.brightness).repeat(pieces),
        noises=np.full(count * pieces, ranges.noise),
        noise_offsets=rng.integers(NOISE_OFFSETS, size=count * pieces),
    )


def turned(vectors: Floats, angles: Floats) -> Floats:
    """(..., 2) vectors turned clockwise on the screen."""
    cos, sin, x, y = np.cos(angles), np.sin(angles), vectors[..., 0], vectors[..., 1]
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def _lay_out(sites: Sites, threat: Threat, turn: Floats, scale: Floats) -> Placements:
    pieces = threat.pieces
    offsets = sites.extents[:, None] * np.array([piece.offset for piece in pieces])
    offsets += sites.px_per_m[:, None, None] * np.array([piece.offset_m for piece in pieces])
    frame = sites.headings + turn * threat.rigid
    sizes = np.stack([_size_px(piece, sites) for piece in pieces], axis=1) * scale[:, None, None]
    angles = (sites.headings + turn)[:, None] + np.radians([piece.angle_deg for piece in pieces])
    rows = len(sites) * len(pieces)
    return Placements(
        canvases=sites.canvases.repeat(len(pieces)),
        pieces=np.tile(np.arange(len(pieces)), len(sites)),
        centers=(sites.centers[:, None] + turned(offsets, frame[:, None])).reshape(rows, 2),
        sizes=sizes.reshape(rows, 2),
        angles=angles.reshape(rows),
        contrasts=np.ones(rows),
        brightnesses=np.zeros(rows),
        noises=np.zeros(rows),
        noise_offsets=np.zeros(rows, dtype=np.int64),
    )


def _size_px(piece: Piece, sites: Sites) -> Floats:
    if piece.size_m:
        return np.outer(sites.px_per_m, piece.size_m)
    shape = np.array(piece.pixels) / np.sqrt(np.prod(piece.pixels))
    return np.asarray(sites.sizes_px[:, None] * np.sqrt(piece.area_share or 0) * shape)


def _long_axes(labels: Labels) -> tuple[Floats, Floats]:
    """Each box's heading, and its length and width. Corner order does not matter."""
    first, second, third, fourth = labels.corners.astype(np.float64).transpose(1, 0, 2)
    sides = np.stack([second - first + third - fourth, fourth - first + third - second], axis=1) / 2
    lengths = np.linalg.norm(sides, axis=2)
    # A box has no front, so headings fold into [-45°, 135°), clear of the usual 0° and 90°.
    angles = (np.arctan2(sides[..., 1], sides[..., 0]) + np.pi / 4) % np.pi - np.pi / 4
    longer = (lengths.round(2) - 1e-4 * angles).argmax(1)
    return angles[np.arange(len(angles)), longer], np.sort(lengths, axis=1)[:, ::-1]


def _px_per_m(sample: Sample, threat: Threat, lengths_px: Floats) -> Floats:
    if not threat.in_metres:
        return np.zeros_like(lengths_px)
    if sample.gsd_m:
        return np.full_like(lengths_px, 1 / sample.gsd_m)
    if threat.object_length_m:
        return lengths_px / threat.object_length_m
    raise InputError(
        f"Threat {threat.name} is sized in metres, but {sample.name} has no ground resolution. "
        "Give --gsd METRES_PER_PIXEL or --object-length METRES."
    )


def _covers_neighbor(sites: Sites, threat: Threat, everything: Labels) -> NDArray[np.bool_]:
    neighbors = shapely.STRtree(shapely.convex_hull(shapely.polygons(everything.corners)))
    outlines = shapely.polygons(place(sites, threat).corners)
    placement, neighbor = neighbors.query(outlines, predicate="intersects")
    site = placement // len(threat.pieces)
    itself = np.abs(everything.corners[neighbor].mean(1) - sites.centers[site]).max(1) < 0.01
    return np.isin(np.arange(len(sites)), site[~itself])
