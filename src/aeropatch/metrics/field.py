"""Du et al.'s figures: how far a patch lowers each object's score."""

import numpy as np
from numpy.typing import ArrayLike


def aorr(clean_scores: ArrayLike, patched_scores: ArrayLike) -> float:
    """Average objectness reduction rate: the mean over objects of `(clean - patched) / clean`.

    Both are (N,) in the same order. An object with no clean score has no rate and is left out;
    with none left, the result is 0.
    """
    clean, patched = (np.asarray(s, dtype=np.float64) for s in (clean_scores, patched_scores))
    seen = clean > 0
    return float(np.mean(1 - patched[seen] / clean[seen])) if seen.any() else 0.0
