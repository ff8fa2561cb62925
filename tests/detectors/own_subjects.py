"""Detectors from users' code: a MAITE model, and a factory around a network of their own."""

from dataclasses import dataclass

import numpy
import torch

from tests.detectors import torchvision_subjects
from tests.detectors.subjects import NAMES, Subject

FACTORY = '''
from pathlib import Path
import torch
from tests.detectors.torchvision_subjects import faster_rcnn

class Halved(torch.nn.Module):
    """A layer that no library has."""
    def forward(self, features):
        return features / 2

def build():
    model, _ = faster_rcnn()
    model.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")))
    model.backbone.append(Halved())
    return model, ["background", "plane", "ship", "storage tank"]
'''


@dataclass
class Target:
    boxes: numpy.ndarray
    labels: numpy.ndarray
    scores: numpy.ndarray


class MaiteModel:
    """Its labels are sparse, as COCO's are."""

    def __init__(self, model):
        self.model = model
        self.metadata = {"id": "theirs", "index2label": dict(zip((1, 4, 7), NAMES, strict=True))}

    def __call__(self, batch):
        found = [torchvision_subjects.detections(self.model, torch.as_tensor(one)) for one in batch]
        return [
            Target(one.xyxy.numpy(), one.labels.numpy() * 3 + 1, one.scores.numpy())
            for one in found
        ]


def maite_subject(folder):
    model = torchvision_subjects.build_model("retinanet")
    return Subject(MaiteModel(model), lambda image: torchvision_subjects.detections(model, image))


def factory_subject(folder):
    model = torchvision_subjects.build_model("faster-rcnn")
    torch.save(model.state_dict(), folder / "weights.pt")
    (folder / "mine.py").write_text(FACTORY)
    model.backbone.register_forward_hook(lambda module, inputs, features: features / 2)
    source = f"{folder / 'mine.py'}:build"
    return Subject(source, lambda image: torchvision_subjects.detections(model, image))
