"""The small detector of aircraft and cars whose weights ship in the package."""

from pathlib import Path

from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.saved import load_model

BUILTIN_WEIGHTS = Path(__file__).with_name("builtin.safetensors")


def load_builtin() -> NetworkDetector:
    return load_model(BUILTIN_WEIGHTS)
