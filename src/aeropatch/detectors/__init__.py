"""Any detector behind one contract."""

from aeropatch.detectors.identity import Identity, identify
from aeropatch.detectors.loading import load_detector, require_gradients
from aeropatch.detectors.protocol import (
    Accelerable,
    Candidates,
    Detector,
    Trainable,
    WhiteBox,
    Windowed,
)

__all__ = [
    "Accelerable",
    "Candidates",
    "Detector",
    "Identity",
    "Trainable",
    "WhiteBox",
    "Windowed",
    "identify",
    "load_detector",
    "require_gradients",
]
