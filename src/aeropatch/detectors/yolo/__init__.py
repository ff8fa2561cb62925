"""Anchor-based YOLO (v2 to v5): one network, built from a spec that every source translates to."""

from aeropatch.detectors.yolo.network import YoloNetwork
from aeropatch.detectors.yolo.spec import Layer, Level, YoloSpec

__all__ = ["Layer", "Level", "YoloNetwork", "YoloSpec"]
