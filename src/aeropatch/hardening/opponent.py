"""A model under training, as its attackers see it."""

from collections.abc import Sequence

from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.detectors import Accelerable, Candidates, Windowed


class Opponent:
    """A `Windowed` detector that stands for the latest snapshot it was given."""

    def __init__(self, detector: Windowed) -> None:
        self.class_names = detector.class_names
        self.become(detector)

    def become(self, detector: Windowed) -> None:
        self._model = fastest(detector)

    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        return self._model.detect(images, min_score)

    def candidates(self, images: Tensor) -> Candidates:
        return self._model.candidates(images)

    def input_scale(self, width: int, height: int) -> tuple[float, float]:
        return self._model.input_scale(width, height)

    def window_candidates(self, windows: Tensor) -> Candidates:
        return self._model.window_candidates(windows)


def fastest(detector: Windowed) -> Windowed:
    """A frozen, faster copy if the detector offers one that still takes windows."""
    faster = detector.accelerated() if isinstance(detector, Accelerable) else detector
    return faster if isinstance(faster, Windowed) else detector
