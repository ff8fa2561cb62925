"""What would spoil a field test: refused before the detector runs, or said beside the results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from aeropatch.data import Dataset
from aeropatch.data.annotations import counted, examples
from aeropatch.data.tracks import Footage, Tracks
from aeropatch.data.tracks.track import UNNAMED_LABEL
from aeropatch.errors import InputError
from aeropatch.jobs.field_scoring import Take
from aeropatch.metrics.field import MIN_BLOCKS
from aeropatch.metrics.field_comparison import (
    MAX_ATTRIBUTE_VALUES,
    MIN_CLEAN_RATE,
    attribute_values,
)
from aeropatch.metrics.field_results import Comparison, Recording
from aeropatch.sample import ArrayImage, Labels, Sample
from aeropatch.target import Target, resolve_target


def tracked_target(tracks: Tracks, detector_classes: Sequence[str], wanted: str | None) -> Target:
    """As `resolve_target`. Tracks that name no class are taken to be of the wanted one."""
    names = tuple(dict.fromkeys(track.label for track in tracks.tracks))
    if not names:
        raise InputError(f"{tracks.path} has no boxes. Track each object with a rectangle.")
    if names == (UNNAMED_LABEL,) and wanted and "=" not in wanted:
        wanted = f"{UNNAMED_LABEL}={wanted}"
    never = np.zeros(len(names), dtype=np.bool_)
    one_of_each = Labels(
        np.zeros((len(names), 4, 2), np.float32), np.arange(len(names)), never, never
    )
    sample = Sample("", ArrayImage(np.zeros((1, 1, 3), np.uint8)), one_of_each, "")
    return resolve_target(Dataset((sample,), names, str(tracks.path)), detector_classes, wanted)


def labelled_as(tracks: Tracks, label: str) -> Tracks:
    """MOT files often name no class. Their tracks then take the clean footage's."""
    labels = {track.label for track in tracks.tracks}
    if len(labels) > 1 or UNNAMED_LABEL not in {*labels, label}:
        return tracks
    return replace(tracks, tracks=[replace(track, label=label) for track in tracks.tracks])


def refuse_swapped(footage: Mapping[str, Footage], tracks: Mapping[str, Tracks]) -> None:
    """One file of tracks may serve every footage from a fixed camera, but two may not cross."""
    names = {role: one.path.name for role, one in footage.items()}
    strays = {role: one.source for role, one in tracks.items() if one.source != names[role]}
    for role, source in strays.items():
        if any(source == names[other] and strays[other] == names[role] for other in strays):
            raise InputError(
                f"{tracks[role].path} was drawn on {source}, not on {footage[role].path}. "
                "Swap the two track files."
            )


def pairing_warnings(takes: Sequence[Take], name_attribute: str) -> Iterator[str]:
    clean, *others = takes
    for take in takes:
        yield from take.sightings.notes
    for take in others:
        before, after = clean.sightings.names, take.sightings.names
        if not {*before} & {*after}:
            raise InputError(
                f"{clean.tracks_path} ({examples(before)}) and {take.tracks_path} "
                f"({examples(after)}) share no object. Give each object the same track id, or the "
                f"same {name_attribute!r} attribute, in both."
            )
        if alone := sorted({*before} ^ {*after}):
            yield (
                f"Left out {counted(len(alone), 'object')} tracked in only one of the clean and "
                f"{take.role} footage: {examples(alone)}."
            )
        if take.footage.content_hash == clean.footage.content_hash:
            yield f"The clean and {take.role} footage are the same file."


def result_warnings(recordings: Mapping[str, Recording], patched: Comparison) -> Iterator[str]:
    if weak := [row.name for row in patched.objects if not row.counted]:
        yield (
            f"Left {counted(len(weak), 'object')} out of the means ({examples(weak)}): detected in "
            f"under {MIN_CLEAN_RATE:.0%} of the clean frames. Check the tracks, the altitude and "
            "--input-size."
        )
    if "control" not in recordings:
        yield "No control footage: a plain cover of the same size might do as much. See --control."
    yield from _block_warnings(recordings)
    for attribute, values in attribute_values(recordings["patched"]).items():
        if len(values) > MAX_ATTRIBUTE_VALUES:
            yield f"Not split by {attribute!r}, which has over {MAX_ATTRIBUTE_VALUES} values."


def _block_warnings(recordings: Mapping[str, Recording]) -> Iterator[str]:
    few = [r for r, one in recordings.items() if one.scored_frames < MIN_BLOCKS * one.block_frames]
    if few:
        yield f"No intervals: under {MIN_BLOCKS} blocks of frames ({', '.join(few)})."
    elif brief := [role for role, one in recordings.items() if _has_brief_blocks(one)]:
        yield (
            f"Frames are resampled in blocks of under a second ({', '.join(brief)}), so intervals "
            f"are probably too narrow. Film for at least {MIN_BLOCKS} seconds."
        )


def _has_brief_blocks(recording: Recording) -> bool:
    first = min(series.frames[0] for series in recording.objects.values())
    last = max(series.frames[-1] for series in recording.objects.values())
    step = (last - first) / max(recording.scored_frames - 1, 1)
    return recording.block_frames * step < 0.99 * (recording.fps or 0)
