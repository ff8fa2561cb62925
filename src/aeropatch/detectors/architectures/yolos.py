"""The layer specs of YOLOv2, YOLOv3 and YOLOv5, with their published anchors."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch

from aeropatch.detectors.architectures.small import RARE_LOGIT
from aeropatch.detectors.yolo import Layer, Level, YoloNetwork, YoloSpec
from aeropatch.detectors.yolo.spec import Activation, Kind

Anchors = tuple[tuple[float, float], ...]
COCO_ANCHORS: dict[int, Anchors] = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}
TINY_ANCHORS: dict[int, Anchors] = {
    16: ((10, 14), (23, 27), (37, 58)),
    32: ((81, 82), (135, 169), (344, 319)),
}
V2_ANCHORS: dict[int, Anchors] = {
    32: ((18.3, 21.7), (60.0, 66.0), (106.8, 175.2), (252.2, 112.9), (312.7, 293.4))
}
V5_SCALES = {
    "n": (0.33, 0.25),
    "s": (0.33, 0.5),
    "m": (0.67, 0.75),
    "l": (1.0, 1.0),
    "x": (1.33, 1.25),
}
"""Depth and width."""


class _Stack:
    """Collects layers. Each call returns the index of the layer that it added."""

    def __init__(self, width: float, activation: Activation) -> None:
        self.layers: list[Layer] = []
        self.width, self.activation = width, activation

    def add(self, kind: Kind, channels: int = 0, **fields: Any) -> int:
        channels = 8 * math.ceil(channels * self.width / 8)
        self.layers.append(
            Layer(kind=kind, channels=channels, activation=self.activation, **fields)
        )
        return len(self.layers) - 1

    def conv(self, channels: int, kernel: int, **fields: Any) -> int:
        return self.add("conv", channels, kernel=kernel, **fields)

    def alternate(self, channels: int, count: int) -> int:
        """Darknet's run of 3x3 convolutions with half-width 1x1 ones between them."""
        for position in range(count):
            index = self.conv(channels // 2, 1) if position % 2 else self.conv(channels, 3)
        return index

    def pool(self, stride: int = 2) -> int:
        return self.add("maxpool", kernel=2, stride=stride)

    def join_upsampled(self, finer: int) -> int:
        self.add("upsample", stride=2)
        return self.add("concat", sources=(-1, finer))

    def spec(
        self,
        outputs: Sequence[int],
        anchors: dict[int, Anchors],
        class_count: int,
        decoding: Literal["v2", "v3", "v5"],
    ) -> YoloSpec:
        levels = tuple(
            Level(source=source, stride=stride, anchors=sizes)
            for source, (stride, sizes) in zip(outputs, anchors.items(), strict=True)
        )
        layers = tuple(self.layers)
        return YoloSpec(layers=layers, levels=levels, class_count=class_count, decoding=decoding)


def yolov5(size: str, class_count: int) -> YoloSpec:
    """Release 6.0's layout; `size` is one of n, s, m, l and x."""
    depth, width = V5_SCALES[size]
    stack, stages = _Stack(width, "silu"), []
    neck: dict[str, Any] = {"depth": round(3 * depth), "shortcut": False}
    stack.conv(64, 6, stride=2, padding=2)
    for channels, repeats in ((128, 3), (256, 6), (512, 9), (1024, 3)):
        stack.conv(channels, 3, stride=2)
        stages.append(stack.add("c3", channels, depth=round(repeats * depth)))
    stack.add("sppf", 1024, pools=(5,))
    laterals = []
    for channels, finer in ((512, stages[2]), (256, stages[1])):
        laterals.append(stack.conv(channels, 1))
        stack.join_upsampled(finer)
        finest = stack.add("c3", channels, **neck)
    outputs = [finest]
    for channels in (256, 512):
        stack.conv(channels, 3, stride=2)
        stack.add("concat", sources=(-1, laterals.pop()))
        outputs.append(stack.add("c3", 2 * channels, **neck))
    return stack.spec(outputs, COCO_ANCHORS, class_count, "v5")


def yolov3(width: float, class_count: int) -> YoloSpec:
    stack, stages = _Stack(width, "leaky"), []
    stack.conv(32, 3)
    for channels, repeats in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        stack.conv(channels, 3, stride=2)
        stages.append(stack.add("bottleneck", channels, depth=repeats))
    outputs: list[int] = []
    for channels, finer in ((1024, None), (512, stages[3]), (256, stages[2])):
        if finer is not None:
            stack.conv(channels // 2, 1, sources=(-2,))
            stack.join_upsampled(finer)
        stack.conv(channels // 2, 1)
        outputs.insert(0, stack.alternate(channels, 5))
    return stack.spec(outputs, COCO_ANCHORS, class_count, "v3")


def yolov3_tiny(width: float, class_count: int) -> YoloSpec:
    stack = _Stack(width, "leaky")
    for channels in (16, 32, 64, 128, 256):
        finer = stack.conv(channels, 3)
        stack.pool()
    stack.conv(512, 3)
    stack.pool(stride=1)
    stack.conv(1024, 3)
    stack.conv(256, 1)
    coarse = stack.conv(512, 3)
    stack.conv(128, 1, sources=(-2,))
    stack.join_upsampled(finer)
    return stack.spec([stack.conv(256, 3), coarse], TINY_ANCHORS, class_count, "v3")


def yolov2(width: float, class_count: int) -> YoloSpec:
    stack = _Stack(width, "leaky")
    for channels, count in ((32, 1), (64, 1), (128, 3), (256, 3), (512, 5)):
        finer = stack.alternate(channels, count)
        stack.pool()
    stack.alternate(1024, 5)
    stack.conv(1024, 3)
    coarse = stack.conv(1024, 3)
    stack.conv(64, 1, sources=(finer,))
    stack.add("reorg", stride=2)
    stack.add("concat", sources=(-1, coarse))
    return stack.spec([stack.conv(1024, 3)], V2_ANCHORS, class_count, "v2")


@torch.no_grad()
def untrained(spec: YoloSpec) -> YoloNetwork:
    """A network that starts by predicting its anchors, and that objects are rare."""
    network = YoloNetwork(spec)
    for head, level in zip(network.heads, spec.levels, strict=True):
        head.get_parameter("weight").normal_(std=0.01)
        head.get_parameter("bias").zero_().view(len(level.anchors), -1)[:, 4] = RARE_LOGIT - 1
    return network
