"""MOTChallenge text: frame, id, left, top, width, height, then flag, class and visibility."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aeropatch.data.text import parse_number, read_lines, split_row
from aeropatch.data.tracks.track import UNNAMED_LABEL, Track, Tracks, parse_count
from aeropatch.errors import InputError

MIN_VISIBILITY = 0.5
"""Below this, a box counts as occluded."""
LABELLED_COLUMNS = 9
"""With ten columns, the last three are a position in the world instead."""


def read_mot(file: Path, shown: Path) -> Tracks:
    """Also reads labels.txt beside the file and seqinfo.ini above it. Errors name `shown`."""
    labels_file = file.with_name("labels.txt")
    labels = [name for _, name in read_lines(labels_file)] if labels_file.is_file() else []
    groups: dict[tuple[int, int], list[list[float]]] = defaultdict(list)
    for index, (number, line) in enumerate(read_lines(file)):
        if index == 0 and line.lower().startswith(("frame", '"frame')):
            continue
        frame, track_id, *box, flag, class_id, seen = _row(line, labels, f"{shown}, line {number}")
        if flag:
            groups[int(track_id), int(class_id)].append([frame, *box, seen])
    several = len({class_id for _, class_id in groups}) > 1
    tracks = [
        _track(track_id, _label(class_id, labels, several), np.array(rows))
        for (track_id, class_id), rows in sorted(groups.items())
    ]
    info = _sequence_info(file.resolve().parent.parent / "seqinfo.ini")
    size = (info["imwidth"], info["imheight"]) if {"imwidth", "imheight"} <= info.keys() else None
    last_frame = info["seqlength"] - 1 if "seqlength" in info else None
    return Tracks(shown, tracks, size, last_frame=last_frame)


def _row(line: str, labels: list[str], where: str) -> list[float]:
    """Always nine values, with frames counted from 0."""
    cells = split_row(line, where).fields
    if len(cells) < 6:
        raise InputError(
            f"{where}: expected MOT's frame, id, left, top, width, height. Give tracks as MOT "
            "text or CVAT XML."
        )
    used = LABELLED_COLUMNS if labels or len(cells) <= LABELLED_COLUMNS else 7
    values = [parse_number(cell, where) for cell in cells[:used]]
    values += [1, -1, 1][len(values) - 6 :]
    values[0] = parse_count(cells[0], where) - 1
    if values[0] < 0:
        raise InputError(f"{where}: MOT counts frames from 1, but this is 0. Add 1 to each frame.")
    if labels and values[7] > len(labels):
        raise InputError(f"{where}: class {values[7]:g} is not in labels.txt. Add its name there.")
    return values


def _label(class_id: int, labels: list[str], several: bool) -> str:
    if labels and class_id >= 1:
        return labels[class_id - 1]
    return str(class_id) if several else UNNAMED_LABEL


def _track(track_id: int, label: str, rows: NDArray[np.float64]) -> Track:
    frames, left, top, width, height, seen = rows[rows[:, 0].argsort()].T
    boxes = [left + width / 2, top + height / 2, width, height, np.zeros(len(rows))]
    return Track(
        id=str(track_id) if track_id >= 0 else None,
        label=label,
        frames=frames.astype(np.int64),
        boxes=np.stack(boxes, axis=1),
        occluded=(seen >= 0) & (seen < MIN_VISIBILITY),
        attributes=[()] * len(rows),
    )


def _sequence_info(path: Path) -> dict[str, int]:
    lines = read_lines(path) if path.is_file() else []
    entries = (re.fullmatch(r"(\w+)\s*=\s*(\d{1,9})", line) for _, line in lines)
    return {entry[1].lower(): int(entry[2]) for entry in entries if entry}
