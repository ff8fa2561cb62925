"""torchvision's Faster R-CNN, SSD, RetinaNet and FCOS."""

from aeropatch.detectors.torchvision.network import TorchvisionNetwork

__all__ = ["TorchvisionNetwork"]
