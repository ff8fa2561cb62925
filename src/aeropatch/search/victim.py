"""A detector as the search drives it."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor
from torch.nn import functional

from aeropatch.detectors import (
    Accelerable,
    Candidates,
    Detector,
    WhiteBox,
    Windowed,
    identify,
    require_gradients,
)
from aeropatch.sample import Sample
from aeropatch.target import Target

WINDOW_MULTIPLE = 32
PADDING_GREY = 114 / 255


@dataclass(frozen=True, eq=False)
class Victim:
    name: str
    model: WhiteBox
    target: Target
    windowed: Windowed | None
    """The same model, if it can take windows without resizing them."""

    @classmethod
    def of(cls, detector: Detector, target: Target) -> Self:
        model = require_gradients(detector)
        model = model.accelerated() if isinstance(model, Accelerable) else model
        windowed = model if isinstance(model, Windowed) else None
        return cls(identify(detector).name, model, target, windowed)

    def input_scale(self, sample: Sample) -> tuple[float, float]:
        return self.windowed.input_scale(*sample.view_size) if self.windowed else (1, 1)

    def window_candidates(self, windows: Tensor) -> Candidates:
        height, width = windows.shape[2:]
        padding = (0, -width % WINDOW_MULTIPLE, 0, -height % WINDOW_MULTIPLE)
        if any(padding):
            windows = functional.pad(windows, padding, value=PADDING_GREY)
        if self.windowed:
            return self.windowed.window_candidates(windows)
        return self.model.candidates(windows)
