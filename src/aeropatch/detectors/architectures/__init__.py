"""The architectures that aeropatch can train from nothing and rebuild from a saved model."""

from typing import get_args

from torch import nn

from aeropatch.detectors.architectures import yolos
from aeropatch.detectors.architectures.small import SmallNetwork
from aeropatch.settings.training import Architecture

LIGHT = "-light"
_DARKNET = {"yolov2": yolos.yolov2, "yolov3": yolos.yolov3, "yolov3-tiny": yolos.yolov3_tiny}
_WITH_BACKBONE = ("ssd", "faster-rcnn", "swin")
NAMES = (*get_args(Architecture), *(name + LIGHT for name in (*_DARKNET, *_WITH_BACKBONE)))


def variant_name(architecture: Architecture, light: bool) -> str:
    """The entry of `NAMES`. YOLOv5's sizes and the built-in network have no light variant."""
    return architecture + LIGHT if light and architecture + LIGHT in NAMES else architecture


def build_network(name: str, class_count: int, pretrained: bool = False) -> nn.Module:
    """An untrained network that returns `Candidates`. `pretrained` downloads its backbone."""
    network = _build(name.removesuffix(LIGHT), name.endswith(LIGHT), class_count, pretrained)
    vars(network)["architecture"] = name
    return network


def architecture_of(network: nn.Module) -> str | None:
    """The name that `build_network` was given; None for a network from elsewhere."""
    return vars(network).get("architecture")


def learning_rate(name: str | None) -> float:
    """AdamW's peak rate for an untrained network."""
    family = (name or "").removesuffix(LIGHT)
    if family in _WITH_BACKBONE:
        rate = 8e-4 if family == "swin" else 2e-3
        return rate if name != family else rate / 4
    return {"builtin": 6e-3, "yolov5n": 4e-3, "yolov5s": 3e-3, "yolov3-tiny": 2e-3}.get(
        family, 1e-3
    )


def _build(family: str, light: bool, class_count: int, pretrained: bool) -> nn.Module:
    if family == "builtin":
        return SmallNetwork(class_count)
    if family in _DARKNET:
        return yolos.untrained(_DARKNET[family](0.5 if light else 1.0, class_count))
    if family in _WITH_BACKBONE:
        from aeropatch.detectors.architectures import backboned

        return backboned.build(family, light, class_count, pretrained)
    return yolos.untrained(yolos.yolov5(family.removeprefix("yolov5"), class_count))
