"""The patch alarm: a detector whose one class is "patch"."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from aeropatch.boxes import Boxes
from aeropatch.defenses.saved import MaskModel
from aeropatch.detectors.folding import folded

CORE_PX = 5
"""A region scores by its surest square of this side, so that stray pixels count for little."""
LOWEST_THRESHOLD = 0.5


class Alarm:
    class_names = ("patch",)

    def __init__(self, model: MaskModel) -> None:
        self._segmenter, self._resizing = folded(model.segmenter), model.card.resizing

    @torch.no_grad()
    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        """A box around each connected region that scores above `min_score`, best first."""
        return [self._regions(image, min_score) for image in images]

    def _regions(self, image: Tensor, min_score: float) -> Boxes:
        resized, back, _ = self._resizing.prepared(image[None])
        logits = self._segmenter(resized)
        padded = functional.pad(logits, [CORE_PX // 2] * 4, mode="replicate")
        cores = functional.avg_pool2d(padded, CORE_PX, stride=1)[0, 0].cpu()
        bounds = _bounds((logits[0, 0] > 0).cpu().numpy())
        surest = [float(cores[top:bottom, left:right].max()) for left, top, right, bottom in bounds]
        scores = torch.tensor(surest).sigmoid()
        found = Boxes.from_xyxy(torch.tensor(bounds).float(), torch.zeros(len(bounds)), scores)
        return found[scores > min_score].by_score().moved(back)


def _bounds(marked: NDArray[np.bool_]) -> list[tuple[int, ...]]:
    """Left, top, right and bottom of each connected region."""
    from rasterio import features

    outlines = features.shapes(marked.view(np.uint8), mask=marked, connectivity=8)
    return [tuple(map(int, features.bounds(outline))) for outline, _ in outlines]


def threshold_for(clean_scores: Sequence[float], false_alarm_share: float) -> float:
    """From each clean image's best score: what at most that share of new clean images exceed.

    That holds on average, for images like these. Too few images give their highest score.
    """
    rank = min(math.ceil((len(clean_scores) + 1) * (1 - false_alarm_share)), len(clean_scores))
    return max(sorted(clean_scores)[rank - 1], LOWEST_THRESHOLD)
