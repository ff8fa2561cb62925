"""Du et al.'s figures for footage: how far a patch lowers each object's score."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

MIN_BLOCKS = 5
"""An object seen in fewer blocks of frames gets no interval."""
Floats = NDArray[np.float64]


class Tally(NamedTuple):
    """Sums over one object's frames in one footage, for each of B blocks of frames."""

    frames: Floats
    scores: Floats
    detections: Floats

    @classmethod
    def of(cls, scores: Floats, blocks: NDArray[np.int64], count: int, threshold: float) -> Self:
        """`blocks` says which of the footage's `count` blocks each score lies in."""
        sums = (np.ones(len(scores)), scores, scores >= threshold)
        return cls(*(np.bincount(blocks, part, count).astype(np.float64) for part in sums))

    def means(self, weights: Floats) -> Floats:
        """(2, R) mean score and detection rate under (R, B) weights. NaN without any frame."""
        return _ratio(np.stack([self.scores, self.detections]) @ weights.T, weights @ self.frames)


def osr(clean_scores: ArrayLike, patched_scores: ArrayLike) -> float:
    """Objectness score ratio: one object's mean score in patched frames over that in clean ones.

    NaN where the clean mean is 0.
    """
    return float(_ratio(np.mean(np.asarray(patched_scores)), np.mean(np.asarray(clean_scores))))


def ndr(clean_scores: ArrayLike, patched_scores: ArrayLike, threshold: float) -> float:
    """Normalised detection rate: `osr` of the shares of frames that score `threshold` or more."""
    return osr(np.asarray(clean_scores) >= threshold, np.asarray(patched_scores) >= threshold)


def default_block_frames(frames: int, fps: float | None) -> int:
    """Neighbouring frames are nearly the same picture, so they are resampled together.

    A video's blocks last a second, or the root of its frame count if that is more, but shrink to
    leave `MIN_BLOCKS`. Photographs differ more, and get the cube root.
    """
    wanted = max(fps, math.sqrt(frames)) if fps else math.floor(frames ** (1 / 3) + 1e-9)
    return max(min(math.ceil(wanted), frames // MIN_BLOCKS), 1)


def block_weights(count: int, resamples: int, rng: np.random.Generator) -> Floats:
    """(1 + resamples, count): how often each block counts, as filmed and then in each resample."""
    draws = rng.multinomial(count, np.full(count, 1 / count), size=resamples)
    return np.vstack([np.ones(count), draws])


def resampled_ratios(
    clean: Tally, patched: Tally, clean_weights: Floats, patched_weights: Floats
) -> Floats:
    """(2, R) one object's OSR and NDR under each row of weights."""
    return _ratio(patched.means(patched_weights), clean.means(clean_weights))


def mean_of_known(values: ArrayLike) -> Floats:
    """The mean over the first axis without the NaNs, and NaN where there is nothing else."""
    values = np.asarray(values, dtype=np.float64)
    return _ratio(np.nansum(values, axis=0), np.isfinite(values).sum(0))


def _ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    return np.asarray(np.divide(top, np.where(np.asarray(bottom) > 0, bottom, np.nan)), np.float64)
