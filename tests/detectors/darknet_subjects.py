"""Small Darknet models with every kind of layer, and OpenCV's reading of them."""

import struct

import numpy
import pytest
import torch

from aeropatch.boxes import Boxes
from tests.detectors.subjects import MIN_SCORE, NAMES, Subject, as_bytes

WIDTH, HEIGHT = 160, 128


class Writer:
    """Builds a .cfg and random .weights together, in the format's own order."""

    def __init__(self):
        self.text = f"# comment\n[net]\nwidth = {WIDTH}\nheight={HEIGHT}\nchannels=3\n"
        self.numbers, self.random = [], numpy.random.default_rng(1)

    def section(self, kind, **options):
        self.text += f"\n[{kind}]\n" + "".join(f"{key}={options[key]}\n" for key in options)

    def conv(self, inputs, filters, size=3, stride=1, activation="leaky"):
        shape = {"filters": filters, "size": size, "stride": stride, "pad": 1}
        self.section("convolutional", batch_normalize=1, **shape, activation=activation)
        bounds = ((-0.1, 0.3), (0.8, 1.2), (-0.1, 0.1), (0.5, 1.5))
        self.numbers += [self.random.uniform(*pair, filters) for pair in bounds]
        self.numbers.append(self._kernels(filters, inputs * size**2) * 1.7)

    def head(self, inputs, kind, **options):
        self.section("convolutional", filters=16, size=1, stride=1, pad=1, activation="linear")
        gains = numpy.tile([1, 1, 0.3, 0.3, 2, 2, 2, 2], 2)[:, None]
        self.numbers += [
            numpy.tile([0, 0, 0, 0, 0, 1, 1, 1], 2),
            self._kernels(16, inputs) * gains,
        ]
        self.section(kind, classes=3, **options)

    def _kernels(self, filters, inputs):
        kernels = self.random.normal(0, inputs**-0.5, (filters, inputs))
        return kernels - kernels.mean(1, keepdims=True)

    def save(self, folder, header):
        (folder / "model.cfg").write_text(self.text)
        (folder / "model.names").write_text("\n".join(NAMES) + "\n")
        numbers = numpy.concatenate([part.ravel() for part in self.numbers]).astype("<f4")
        (folder / "model.weights").write_bytes(header + numbers.tobytes())
        return folder / "model.weights"


def yolov2(net):
    for inputs, filters in ((3, 8), (8, 8), (8, 16), (16, 16), (16, 16)):
        net.conv(inputs, filters)
        net.section("maxpool", size=2, stride=2)
    net.conv(16, 32)
    net.section("route", layers=-3)
    net.conv(16, 8, size=1)
    net.section("reorg", stride=2)
    net.section("route", layers="-1,-4")
    net.conv(64, 32)
    net.head(32, "region", anchors="0.6,0.9, 1.5,1.1", num=2, coords=4, softmax=1, thresh=0.01)


def yolov3(net, tiny=False):
    anchors = {"anchors": "10,14,  23,17,  37,58,  61,42", "num": 4}
    for inputs, filters in ((3, 8), (8, 16), (16, 16)):
        net.conv(inputs, filters, stride=2, activation="leaky" if tiny else "mish")
    net.conv(16, 16, size=1)
    if tiny:
        net.section("route", layers=-1, groups=2, group_id=1)
        net.section("maxpool", size=2, stride=2)
        net.section("maxpool", size=2, stride=1)
    else:
        net.section("shortcut", **{"from": -2}, activation="linear")
        net.conv(16, 8, stride=2)
        net.section("maxpool", size=5, stride=1)
    net.conv(8, 32)
    net.head(32, "yolo", mask="2,3", **anchors, scale_x_y=1.05 if tiny else 1)
    net.section("route", layers=-3)
    net.section("upsample", stride=2)
    net.section("route", layers="-1, 3")
    net.conv(48, 16)
    net.head(16, "yolo", mask="0,1", **anchors)


def opencv_detections(weights, image, size=(WIDTH, HEIGHT)):
    cv2 = pytest.importorskip("cv2")
    net = cv2.dnn.readNetFromDarknet(str(weights.with_suffix(".cfg")), str(weights))
    net.setInput(
        cv2.dnn.blobFromImage(as_bytes(image).permute(1, 2, 0).numpy().copy(), 1 / 255, size)
    )
    rows = numpy.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
    scores, labels = rows[:, 5:].max(1), rows[:, 5:].argmax(1)
    limits = numpy.array(image.shape[:0:-1] * 2)
    xywh = rows[:, :4] * limits
    xywh[:, :2] -= xywh[:, 2:] / 2
    kept = list(cv2.dnn.NMSBoxesBatched(xywh, scores, labels, MIN_SCORE, 0.45))
    xyxy = numpy.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).clip(0, limits)
    return Boxes.from_xyxy(*(torch.tensor(part[kept]) for part in (xyxy, labels, scores)))


def subject(folder, layout):
    net = Writer()
    if layout == "v2":
        yolov2(net)
        weights = net.save(folder, struct.pack("<4i", 0, 1, 0, 64))
    else:
        yolov3(net, tiny=layout == "tiny")
        weights = net.save(folder, struct.pack("<3iq", 0, 2, 5, 64))
    return Subject(weights, lambda image: opencv_detections(weights, image))
