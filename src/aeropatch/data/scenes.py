"""Which images show the same place, and so must stay on one side of a split."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from aeropatch.data import paths, similarity
from aeropatch.sample import Sample

PROBED_PAIRS = 5
_ROBOFLOW_COPY = re.compile(r"(.+?)(_[a-zA-Z]{3,4})?\.rf\.\w{16,}")
_NAMED_SCENES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(.+?)__[\d.]+__\d+___\d+",  # DOTA's tiles: P0861__1024__0___1648
        r"(.+?)[-_]+(?:x|y|r|c|row|col)[-_]?\d+[-_]?(?:x|y|r|c|row|col)[-_]?\d+",
        r"(.+?)[-_]+(?:tile|crop|chip)[-_]?\d+(?:[-_]\d+)*",
        r"(.+?)(?:_\d{1,5}){4}",  # left, top, right, bottom
        r"(\d{7})_\d{5}_d_\d{7}",  # VisDrone: the video, then the frame
        r"(.+[-_.](?:mp4|mov|avi|mkv))[-_]+\d+",
        r"(.*frame)[-_ ]?\d+",
    )
]
_GRID_CELL = re.compile(r"(.+?)_(\d{1,5})_(\d{1,5})")
_NUMBERED = re.compile(r"(.*?)(\d{1,18})")
_NUMBERED_CLIP = re.compile(r"(?!.*(?:19|20)\d\d).*\d{3}[-_]")


def with_scenes(samples: Sequence[Sample]) -> list[Sample]:
    """With `scene` shared by tiles, frames and augmented copies: by name, else by a look."""
    scenes = {sample: scene for sample in samples if (scene := _named_scene(sample))}
    scenes |= _grid_scenes(sample for sample in samples if sample not in scenes)
    for prefix, series in _series(sample for sample in samples if sample not in scenes):
        if _NUMBERED_CLIP.fullmatch(prefix.rpartition("/")[2]) and len(series) < len(samples):
            scenes |= dict.fromkeys(series, prefix)
        else:
            scenes |= {frame: shot[0].name for shot in _shots(series) for frame in shot}
    return [replace(sample, scene=scenes.get(sample) or _own_scene(sample)) for sample in samples]


def related_groups(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Samples joined by scene, or by being duplicates or near-duplicates."""
    return _joined(samples, [*_equal(sample.scene for sample in samples), *_copies(samples)])


def duplicate_groups(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Each set of two or more samples that show the same picture."""
    return [group for group in _joined(samples, _copies(samples)) if len(group) > 1]


def _identity(sample: Sample) -> tuple[str, str]:
    """The folder apart from its role and split, and the stem apart from Roboflow's additions."""
    path = PurePosixPath(sample.name)
    names = (n for n in path.parent.parts if not (paths.is_role_folder(n) or paths.split_named(n)))
    copy = _ROBOFLOW_COPY.fullmatch(path.stem)
    return "".join(f"{name}/" for name in names), copy[1] if copy else path.stem


def _own_scene(sample: Sample) -> str:
    is_copy = _ROBOFLOW_COPY.fullmatch(PurePosixPath(sample.name).stem)
    return "".join(_identity(sample)) if is_copy else sample.name


def _named_scene(sample: Sample) -> str | None:
    folder, stem = _identity(sample)
    match = next(filter(None, (pattern.fullmatch(stem) for pattern in _NAMED_SCENES)), None)
    if match and match[1].lower() == "frame":
        # Every video's frames are called that, so only the whole folder tells them apart.
        return str(PurePosixPath(sample.name).with_name("frame"))
    return folder + match[1] if match else None


def _grid_scenes(samples: Iterable[Sample]) -> dict[Sample, str]:
    """NAME_X_Y, where some tile lies on the first row or column."""
    cells = {}
    for sample in samples:
        folder, stem = _identity(sample)
        if cell := _GRID_CELL.fullmatch(stem):
            cells[sample] = folder + cell[1], min(int(cell[2]), int(cell[3]))
    grids = {scene for scene, nearest in cells.values() if nearest == 0}
    return {sample: scene for sample, (scene, _) in cells.items() if scene in grids}


def _series(samples: Iterable[Sample]) -> Iterator[tuple[str, list[Sample]]]:
    """Images whose names differ only in a last number, in its order."""
    numbered: defaultdict[str, list[tuple[int, Sample]]] = defaultdict(list)
    for sample in samples:
        folder, stem = _identity(sample)
        if match := _NUMBERED.fullmatch(stem):
            numbered[folder + match[1]].append((int(match[2]), sample))
    for prefix, entries in numbered.items():
        # Repeated numbers mean that each split counts for itself.
        apart = len(dict(entries)) < len({(number, s.split) for number, s in entries})
        entries.sort(key=lambda entry: (str(entry[1].split) if apart else "", entry[0]))
        yield prefix, [sample for _, sample in entries]


def _shots(series: Sequence[Sample]) -> list[list[Sample]]:
    """Runs of overlapping frames. A few pairs first tell whether the series is footage at all."""
    pairs = list(itertools.pairwise(series))
    probes = pairs[:: len(pairs) // PROBED_PAIRS or 1][:PROBED_PAIRS]
    if 2 * sum(similarity.overlap(one.image, other.image) for one, other in probes) <= len(probes):
        return []
    shots = [[series[0]]]
    for one, other in pairs:
        if not similarity.overlap(one.image, other.image):
            shots.append([])
        shots[-1].append(other)
    return shots


def _copies(samples: Sequence[Sample]) -> list[tuple[int, int]]:
    images = [sample.image for sample in samples]
    return [*similarity.near_duplicates(images), *_equal(image.content_hash for image in images)]


def _equal(keys: Iterable[Hashable]) -> Iterator[tuple[int, int]]:
    first: dict[Hashable, int] = {}
    return ((first.setdefault(key, index), index) for index, key in enumerate(keys))


def _joined(samples: Sequence[Sample], links: Iterable[tuple[int, int]]) -> list[list[Sample]]:
    leaders = list(range(len(samples)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = index = leaders[leaders[index]]
        return index

    for one, other in links:
        leaders[leader(other)] = leader(one)
    groups: defaultdict[int, list[Sample]] = defaultdict(list)
    for index, sample in enumerate(samples):
        groups[leader(index)].append(sample)
    return list(groups.values())
