"""Precision and recall over ranked detections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MATCH_IOU = 0.5
MIN_SCORE = 0.001
"""Detections down to this score count towards AP."""
OPERATING_SCORE = 0.4
"""The threshold at which an object counts as detected."""
RECALL_POINTS = np.linspace(0, 1, 101)


class Ranking(NamedTuple):
    """One image's matched detections."""

    hits: NDArray[np.float32]
    """Scores of the true positives."""
    false_alarms: NDArray[np.float32]
    objects: int


class PrecisionCurve:
    """COCO's 101-point curve. Sorted once, so that resampling images is cheap."""

    def __init__(self, rankings: Sequence[Ranking]) -> None:
        parts = [part for ranking in rankings for part in ranking[:2]]
        order = np.argsort(-np.concatenate([np.zeros(0), *parts]), kind="stable")
        part_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts])[order]
        self._is_hit, self._image = part_of % 2 == 0, part_of // 2
        self._objects = np.array([ranking.objects for ranking in rankings])

    def precisions(self, weights: NDArray[np.int64] | None = None) -> NDArray[np.float64]:
        """(101,) best precision at each of `RECALL_POINTS`; `weights` repeats each image."""
        weights = np.ones(len(self._objects), dtype=np.int64) if weights is None else weights
        counts = weights[self._image]
        hits = np.cumsum(counts[self._is_hit])
        precision = hits / np.maximum(np.cumsum(counts)[self._is_hit], 1)
        envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0.0)
        recall = hits / max(weights @ self._objects, 1)
        return np.asarray(envelope[np.searchsorted(recall, RECALL_POINTS)], dtype=np.float64)


def average_precision(rankings: Sequence[Ranking]) -> float:
    return float(PrecisionCurve(rankings).precisions().mean())
