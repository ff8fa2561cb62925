"""Checkpoints laid out as the original YOLOv5 and YOLOv3 trainers save them.

The blocks are ultralytics' own, which descend from the originals: an independent oracle.
"""

import sys
from functools import partial
from pathlib import PurePosixPath
from types import ModuleType
from unittest.mock import patch

import numpy
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import batched_nms, box_convert

from aeropatch.boxes import Boxes
from aeropatch.detectors.ultralytics import import_ultralytics
from tests.detectors.subjects import (
    MIN_SCORE,
    NAMES,
    Subject,
    anchor_head,
    calibrate,
    calibration_batch,
)

ANCHORS = torch.tensor([[[12.0, 20], [24, 14]], [[30, 50], [56, 36]]])


class Detect(nn.Module):
    __module__ = "models.yolo"

    def __init__(self, channels):
        super().__init__()
        self.nc, self.stride = len(NAMES), torch.tensor([8.0, 16.0])
        self.register_buffer("anchors", ANCHORS / self.stride.view(2, 1, 1))
        self.m = nn.ModuleList(nn.Conv2d(count, 2 * (5 + self.nc), 1) for count in channels)

    def forward(self, features):
        rows = []
        for conv, level, anchors, stride in zip(
            self.m, features, ANCHORS, self.stride, strict=True
        ):
            values = conv(level).unflatten(1, (2, -1)).movedim(2, -1).sigmoid()
            grid = torch.from_numpy(numpy.indices(level.shape[2:])).flip(0).movedim(0, -1)
            centers = (values[..., :2] * 2 - 0.5 + grid) * stride
            sizes = (values[..., 2:4] * 2) ** 2 * anchors[:, None, None]
            rows.append(torch.cat([centers, sizes, values[..., 4:]], -1).flatten(1, 3))
        return torch.cat(rows, 1)


class Model(nn.Module):
    __module__ = "models.yolo"

    def __init__(self, layers):
        super().__init__()
        self.names = NAMES
        self.yaml = {"head": [[-1, 1, "__import__('os').abort()", []]]}
        self.model = nn.Sequential(*(layer for _, layer in layers))
        for source, layer in layers:
            layer.f = source

    def forward(self, images):
        outputs = [images]
        for layer in self.model:
            sources = [layer.f] if isinstance(layer.f, int) else layer.f
            inputs = [outputs[source if source < 0 else source + 1] for source in sources]
            outputs.append(layer(inputs[0] if isinstance(layer.f, int) else inputs))
        return outputs[-1]


def csp(blocks, inputs, depth, shortcut):
    """ultralytics widened the first kernel of these bottlenecks, which was 1x1."""
    block = blocks.BottleneckCSP(inputs, 16)
    inner = (blocks.Bottleneck(8, 8, shortcut, k=(1, 3), e=1) for _ in range(depth))
    block.m = nn.Sequential(*inner)
    return block


def layers_of(layout):
    blocks = import_ultralytics().nn.modules
    conv, bottleneck = blocks.Conv, partial(blocks.Bottleneck, k=(1, 3))
    if layout == "v5":
        pyramid = blocks.SPPF(32, 32)
        pyramid.cv1.act = nn.SiLU()
        start = [conv(3, 8, 6, 2, 2), conv(8, 16, 3, 2), conv(16, 16, 3, 2), blocks.C3(16, 16, 2)]
        deep, neck = [conv(16, 32, 3, 2), pyramid], blocks.C3(48, 16, 1, False)
    elif layout == "v5-old":
        start = [blocks.Focus(3, 8, 3), conv(8, 16, 3, 2), conv(16, 16, 3, 2)]
        start.append(csp(blocks, 16, 2, True))
        deep, neck = (
            [conv(16, 32, 3, 2), blocks.SPP(32, 32)],
            csp(blocks, 48, 1, False),
        )
    else:
        repeated = nn.Sequential(bottleneck(16, 16), bottleneck(16, 16))
        start = [conv(3, 8, 3, 2), nn.MaxPool2d(2, 2, 0), conv(8, 16, 3, 2), repeated]
        deep = [conv(16, 32, 3, 2), nn.ZeroPad2d([0, 1, 0, 1]), nn.MaxPool2d(2, 1, 0)]
        neck = bottleneck(48, 16, False)
    body = [(-1, layer) for layer in (*start, *deep, nn.Upsample(None, 2, "nearest"))]
    coarse = len(body) - 2
    head = ([coarse + 3, coarse], Detect([16, 32]))
    return [*body, ([-1, 3], blocks.Concat(1)), (-1, neck), head]


def build_model(layout):
    model = Model(layers_of(layout))
    for part in list(model.modules()):
        if isinstance(part, nn.BatchNorm2d):
            part.eps = 1e-3
        elif layout == "v5-old" and hasattr(part, "act"):
            part.act = nn.Hardswish() if hasattr(part, "conv") else nn.LeakyReLU(0.1)
    head = model.model[-1]
    if layout == "v5-old":
        head.register_buffer("anchor_grid", ANCHORS.view(2, 1, 2, 1, 1, 2).clone())
    return calibrate(
        model, lambda: model(calibration_batch()), dict.fromkeys(head.m, anchor_head(2))
    )


def original_modules():
    """Makes `models.yolo` importable, as it is within the original repository."""
    yolo = ModuleType("models.yolo")
    yolo.Model, yolo.Detect = Model, Detect
    return patch.dict(sys.modules, {"models": ModuleType("models"), "models.yolo": yolo})


def save(path, model, **extras):
    trained = {"best_fitness": numpy.array([0.5]), "wandb_id": numpy.float64(1), "epoch": 3}
    options = {"weights": PurePosixPath("yolov5n.pt")} | extras.pop("opt", {})
    with original_modules():
        torch.save({"model": model.half(), "opt": options, **trained, **extras}, path)
    model.float()
    return path


@torch.no_grad()
def detections(model, image):
    height, width = image.shape[1:]
    rows = model(functional.pad(image, (0, -width % 32, 0, -height % 32), value=114 / 255)[None])[0]
    scores, labels = (rows[:, 5:] * rows[:, 4:5]).max(1)
    xyxy = box_convert(rows[:, :4], "cxcywh", "xyxy")
    kept = batched_nms(xyxy, scores, labels, 0.45)
    kept = kept[scores[kept] >= MIN_SCORE]
    xyxy = xyxy.clamp(min=0).minimum(torch.tensor([width, height] * 2))
    return Boxes.from_xyxy(xyxy[kept], labels[kept], scores[kept])


def subject(folder, layout):
    model = build_model(layout)
    return Subject(save(folder / "best.pt", model), lambda image: detections(model, image))
