"""OSR and NDR between two recordings: by object, by attribute and over all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aeropatch.metrics import field
from aeropatch.metrics.field import Floats, Tally
from aeropatch.metrics.field_results import (
    Comparison,
    GroupRow,
    ObjectRow,
    Ratios,
    Recording,
    Summary,
)
from aeropatch.metrics.figures import RESAMPLES, interval_of

MIN_CLEAN_RATE = 0.25
"""Detected in fewer clean frames, an object's ratios are mostly noise and would swamp a mean."""
MAX_ATTRIBUTE_VALUES = 20
CURVE_THRESHOLDS = np.linspace(0.05, 0.95, 19).round(2).tolist()
Group = tuple[str, str]
"""An attribute and one of its values."""


class Blocks:
    """A recording cut into blocks of frames. All objects share each resample, as they do frames."""

    def __init__(self, recording: Recording, threshold: float, seed: int) -> None:
        self.recording, self.threshold = recording, threshold
        self._frames = np.unique(np.concatenate([s.frames for s in recording.objects.values()]))
        self._count = max(len(self._frames) // recording.block_frames, 1)
        self.weights = field.block_weights(self._count, RESAMPLES, np.random.default_rng(seed))
        self.groups: dict[Group, list[int]] = defaultdict(list)
        for index, attributes in enumerate(recording.attribute_sets):
            for group in attributes.items():
                self.groups[group].append(index)

    def scores(self, name: str) -> Floats:
        # Rounded, so that a float32 score of 0.7 reaches a threshold of 0.7.
        return self.recording.objects[name].scores.astype(np.float64).round(6)

    def tally(self, name: str, group: Group | None = None) -> Tally:
        series = self.recording.objects[name]
        blocks = self._frames.searchsorted(series.frames) * self._count // len(self._frames)
        chosen = np.isin(series.attributes, self.groups[group]) if group else slice(None)
        return Tally.of(self.scores(name)[chosen], blocks[chosen], self._count, self.threshold)

    def summary(self, name: str) -> Summary:
        scores, ious = self.scores(name), self.recording.objects[name].ious
        detected = (scores >= self.threshold).mean()
        return Summary(frames=len(scores), score=scores.mean(), iou=ious.mean(), detected=detected)


class _Pair(NamedTuple):
    """One object before and after."""

    ratios: Floats
    """(2, 1 + RESAMPLES) OSR and NDR: as filmed, then in each resample."""
    occupied: tuple[NDArray[np.bool_], ...]
    """For each footage, the blocks that show the object."""
    counted: bool


def compare(clean: Blocks, patched: Blocks) -> Comparison:
    pairs = {name: _pair(clean, patched, name) for name in _shared(clean, patched)}
    counted = [name for name, pair in pairs.items() if pair.counted]
    rows = [
        ObjectRow(
            name=name,
            counted=pair.counted,
            before=clean.summary(name),
            after=patched.summary(name),
            ratios=_ratios([pair]),
        )
        for name, pair in pairs.items()
    ]
    return Comparison(
        overall=_ratios(pairs[name] for name in counted),
        objects=rows,
        groups=list(_groups(clean, patched)),
        ndr_curve=_ndr_curve([(clean.scores(name), patched.scores(name)) for name in counted]),
    )


def difference(clean: Blocks, patched: Blocks, control: Blocks) -> Ratios:
    """The patch's ratios minus the control's, on the objects that all three show."""
    gaps = []
    for name in _shared(clean, patched, control):
        one, other = _pair(clean, patched, name), _pair(clean, control, name)
        gaps.append(_Pair(one.ratios - other.ratios, one.occupied + other.occupied, one.counted))
    return _ratios(gap for gap in gaps if gap.counted)


def attribute_values(recording: Recording) -> dict[str, list[str]]:
    values = defaultdict(set)
    for attributes in recording.attribute_sets:
        for attribute, value in attributes.items():
            values[attribute].add(value)
    return {attribute: sorted(found - {""}) for attribute, found in sorted(values.items())}


def _shared(first: Blocks, *others: Blocks) -> list[str]:
    return [n for n in first.recording.objects if all(n in o.recording.objects for o in others)]


def _pair(clean: Blocks, patched: Blocks, name: str, group: Group | None = None) -> _Pair:
    before = clean.tally(name, group if group in clean.groups else None)
    after = patched.tally(name, group)
    seen = before.frames.any() and after.frames.any()
    return _Pair(
        ratios=field.resampled_ratios(before, after, clean.weights, patched.weights),
        occupied=(before.frames > 0, after.frames > 0),
        counted=bool(seen and before.detections.sum() >= MIN_CLEAN_RATE * before.frames.sum()),
    )


def _groups(clean: Blocks, patched: Blocks) -> Iterator[GroupRow]:
    for attribute, values in attribute_values(patched.recording).items():
        for value in values if len(values) <= MAX_ATTRIBUTE_VALUES else ():
            group = (attribute, value)
            pairs = (_pair(clean, patched, name, group) for name in _shared(clean, patched))
            ratios = _ratios(pair for pair in pairs if pair.counted)
            yield GroupRow(
                attribute=attribute, value=value, like_for_like=group in clean.groups, ratios=ratios
            )


def _ratios(chosen: Iterable[_Pair]) -> Ratios:
    pairs = list(chosen)
    if not pairs:
        return Ratios(objects=0, osr=None, osr_interval=None, ndr=None, ndr_interval=None)
    means = field.mean_of_known([pair.ratios for pair in pairs])
    footages = zip(*(pair.occupied for pair in pairs), strict=True)
    enough = all(np.any(blocks, axis=0).sum() >= field.MIN_BLOCKS for blocks in footages)
    osr_interval, ndr_interval = (
        interval_of(row[1:][np.isfinite(row[1:])]) if enough and np.isfinite(row[0]) else None
        for row in means
    )
    osr, ndr = map(_known, means[:, 0])
    return Ratios(
        objects=len(pairs), osr=osr, osr_interval=osr_interval, ndr=ndr, ndr_interval=ndr_interval
    )


def _ndr_curve(scores: list[tuple[Floats, Floats]]) -> list[tuple[float, float | None]]:
    """At each threshold, over the objects that reach it often enough when clean."""
    curve = []
    for threshold in CURVE_THRESHOLDS:
        usable = [pair for pair in scores if (pair[0] >= threshold).mean() >= MIN_CLEAN_RATE]
        rates = [field.ndr(before, after, threshold) for before, after in usable]
        curve.append((threshold, float(np.mean(rates)) if rates else None))
    return curve


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
