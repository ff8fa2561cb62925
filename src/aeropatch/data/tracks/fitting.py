"""Checks tracks against their footage, and lists what is to be scored in each frame."""

import re
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from aeropatch.boxes import rotated_corners
from aeropatch.data.annotations import counted
from aeropatch.data.paths import ImageIndex
from aeropatch.data.tracks.footage import Footage, PhotoFolder, natural_order
from aeropatch.data.tracks.track import Attributes, Track, Tracks
from aeropatch.errors import InputError
from aeropatch.files import hash_bytes, hash_values

MAX_SHARE_OUTSIDE = 0.05
"""A tracker may overshoot the edge for a moment. More means another frame size."""
_CVAT_FRAME_NAME = re.compile(r"frame_(\d{1,9})")
Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Sightings:
    """One row for each object in each frame that shows it, ordered by frame."""

    names: tuple[str, ...]
    objects: Indices
    """(N,) indices into `names`."""
    frames: Indices
    corners: NDArray[np.float32]
    """(N, 4, 2) in the upright frame."""
    oriented: bool
    attribute_sets: tuple[Attributes, ...]
    attributes: Indices
    """(N,) indices into `attribute_sets`."""
    notes: tuple[str, ...]

    @property
    def fingerprint(self) -> str:
        arrays = (self.objects, self.frames, self.corners, self.attributes)
        content = hash_bytes(b"".join(array.tobytes() for array in arrays))
        return hash_values(content, self.names, self.attribute_sets, self.oriented)

    def by_frame(self) -> list[tuple[int, slice]]:
        """Each frame that shows an object, with its rows."""
        frames, starts = np.unique(self.frames, return_index=True)
        rows = map(slice, starts.tolist(), [*starts[1:].tolist(), len(self.frames)])
        return list(zip(frames.tolist(), rows, strict=True))


def fit_tracks(
    tracks: Tracks, footage: Footage, label: str, name_attribute: str, include_occluded: bool
) -> Sightings:
    """The sightings of one label. Tracks that share a value of `name_attribute` are one object."""
    tracks = _renumbered(tracks, footage)
    _check_extent(tracks, footage)
    chosen = [track for track in tracks.tracks if track.label == label]
    if not chosen:
        raise InputError(f"{tracks.path} has no box labelled {label!r}. Track the same objects.")
    frames = np.concatenate([track.frames for track in chosen])
    corners, inside = _within_frames(chosen, frames, tracks, footage)
    occluded = np.concatenate([track.occluded for track in chosen]) & (not include_occluded)
    rows = np.flatnonzero(inside & ~occluded)
    if not len(rows):
        raise InputError(f"Every {label} in {tracks.path} is occluded. Add --include-occluded.")
    rows = rows[frames[rows].argsort(kind="stable")]
    track_of = np.repeat(np.arange(len(chosen)), [len(track.frames) for track in chosen])[rows]
    track_names = [_name(track, name_attribute) for track in chosen]
    names = sorted({track_names[index] for index in np.unique(track_of)}, key=natural_order)
    numbers = {name: number for number, name in enumerate(names)}
    objects = np.array([numbers.get(name, -1) for name in track_names])[track_of]
    _check_unique(frames[rows], objects, names, tracks, name_attribute)
    sets: dict[Attributes, int] = {}
    attributes = [sets.setdefault(a, len(sets)) for track in chosen for a in track.attributes]
    return Sightings(
        names=tuple(names),
        objects=objects,
        frames=frames[rows],
        corners=corners[rows],
        oriented=any(track.boxes[:, 4].any() for track in chosen),
        attribute_sets=tuple(tuple(p for p in pairs if p[0] != name_attribute) for pairs in sets),
        attributes=np.array(attributes)[rows],
        notes=_notes(tracks, footage, int(occluded.sum()), int((~inside).sum())),
    )


def _misfit(tracks: Tracks, footage: Footage, cause: str) -> InputError:
    return InputError(
        f"{tracks.path} does not fit {footage.path}: {cause}. Give the tracks that were drawn on "
        "this very footage."
    )


def _renumbered(tracks: Tracks, footage: Footage) -> Tracks:
    """With frames counted as the footage counts them, where names say which is which."""
    if not isinstance(footage, PhotoFolder):
        return tracks
    if tracks.images:
        position = _positions_by_name(tracks, footage)
    else:
        numbers = [_CVAT_FRAME_NAME.fullmatch(photo.stem) for photo in footage.photos]
        position = {int(number[1]): index for index, number in enumerate(numbers) if number}
        if not all(numbers) or min(position) != tracks.first_frame:
            return tracks
    missing = {int(frame) for track in tracks.tracks for frame in track.frames} - position.keys()
    if missing:
        name = tracks.images[min(missing)].name if tracks.images else f"frame {min(missing)}"
        raise _misfit(tracks, footage, f"no photograph is {name}")
    moved = [replace(t, frames=np.array([position[f] for f in t.frames])) for t in tracks.tracks]
    images = {position[frame]: tracks.images[frame] for frame in tracks.images.keys() & position}
    return replace(tracks, tracks=moved, images=images, first_frame=None, last_frame=None)


def _positions_by_name(tracks: Tracks, folder: PhotoFolder) -> dict[int, int]:
    index = ImageIndex(folder.photos)
    position = {photo: number for number, photo in enumerate(folder.photos)}
    found = {frame: index.find(image.name, tracks.path) for frame, image in tracks.images.items()}
    return {frame: position[photo] for frame, photo in found.items() if photo}


def _check_extent(tracks: Tracks, footage: Footage) -> None:
    last = max([tracks.last_frame or 0, *(int(track.frames.max()) for track in tracks.tracks)])
    if last >= footage.frame_count:
        cause = f"the tracks span {last + 1} frames, but the footage has {footage.frame_count}"
        raise _misfit(tracks, footage, cause)
    stated = [(0, tracks.size), *((frame, image.size) for frame, image in tracks.images.items())]
    for frame, size in stated:
        actual = footage.size_of(frame) if size and frame < footage.frame_count else size
        if size and actual and size != actual:
            turned = " (sideways: the footage's rotation flag is applied)" * (size == actual[::-1])
            cause = f"they were drawn on {size[0]}x{size[1]} pixels, not {actual[0]}x{actual[1]}"
            raise _misfit(tracks, footage, cause + turned)


def _within_frames(
    chosen: list[Track], frames: Indices, tracks: Tracks, footage: Footage
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Corners, with upright boxes cut to the frame as a detector's are, and which have any area."""
    boxes = np.concatenate([track.boxes for track in chosen])
    corners = rotated_corners(torch.from_numpy(boxes)).numpy()
    distinct, index = np.unique(frames, return_inverse=True)
    sizes = np.array([footage.size_of(frame) for frame in distinct.tolist()])[index]
    cut = corners.clip(0, sizes[:, None])
    inside = np.ptp(cut, axis=1).min(1) > 0
    if 1 - inside.mean() > MAX_SHARE_OUTSIDE:
        width, height = sizes[~inside][0]
        cause = f"{(~inside).sum()} of {len(inside)} boxes lie outside its {width}x{height} pixels"
        raise _misfit(tracks, footage, cause)
    return np.where(boxes[:, 4, None, None] == 0, cut, corners).astype(np.float32), inside


def _name(track: Track, name_attribute: str) -> str:
    stated = dict(track.attributes[0]).get(name_attribute)
    return stated or (track.label if track.id is None else f"track {track.id}")


def _check_unique(
    frames: Indices, objects: Indices, names: list[str], tracks: Tracks, name_attribute: str
) -> None:
    pairs, counts = np.unique(frames * len(names) + objects, return_counts=True)
    if counts.max() > 1:
        frame, index = divmod(int(pairs[counts.argmax()]), len(names))
        raise InputError(
            f"{tracks.path} has {counts.max()} boxes for {names[index]!r} in frame {frame} (from "
            f"0). Give each object its own track id, or its own {name_attribute!r} attribute."
        )


def _notes(tracks: Tracks, footage: Footage, occluded: int, outside: int) -> tuple[str, ...]:
    counts = {"occluded box": occluded, "off-screen box": outside}
    counts["non-box shape"] = tracks.skipped
    notes = [f"Left out of {tracks.path}: {counted(n, what)}." for what, n in counts.items() if n]
    if tracks.last_frame is not None and tracks.last_frame + 1 < footage.frame_count:
        notes.append(
            f"{tracks.path} covers only the first {tracks.last_frame + 1} of the "
            f"{footage.frame_count} frames in {footage.path}. Check that they belong together."
        )
    return tuple(notes)
