"""New weights in a copy of the checkpoint that a model came from, for its own tools to load."""

from pathlib import Path

import torch

from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import pickled_model, read_checkpoint, write_checkpoint
from aeropatch.detectors.ultralytics import from_checkpoint
from aeropatch.detectors.yolo.checkpoint import own_weights, yolov5_detector
from aeropatch.errors import InputError

TRAINER_STATE = {"ema": None, "optimizer": None, "updates": None, "best_fitness": None, "epoch": -1}
"""Cleared, as the trainers do when they finish: it belongs to the old weights."""


def write_like(path: Path, detector: NetworkDetector, like: Path) -> None:
    """`like` is an original YOLOv5 or YOLOv3 checkpoint, or one from ultralytics."""
    checkpoint = read_checkpoint(like)
    model = pickled_model(checkpoint)
    if model is None or not isinstance(checkpoint, dict):
        raise InputError(f"{like} is not a YOLO checkpoint. Pass the one this model started from.")
    is_ultralytics = model.pickled_name.startswith("ultralytics.")
    original = (from_checkpoint if is_ultralytics else yolov5_detector)(like, checkpoint, model)
    if _design(original) != _design(detector):
        raise InputError(
            f"{like} has other layers, anchors or classes. Pass the one this model started from."
        )
    weights = detector.network.state_dict()
    slots = model.state_dict() if is_ultralytics else own_weights(model)
    for name, slot in slots.items():
        # In float32, which both libraries load: the originals' float16 would round the tuning.
        slot.data = weights[name].detach().cpu().clone(memory_format=torch.contiguous_format)
    write_checkpoint(path, checkpoint | TRAINER_STATE | {"model": model})


def _design(detector: NetworkDetector) -> tuple[object, ...]:
    """What must agree for the weights of one detector to mean the same in another."""
    shapes = {name: tensor.shape for name, tensor in detector.network.state_dict().items()}
    spec = getattr(detector.network, "spec", None)
    return shapes, detector.class_names, spec and (spec.levels, spec.decoding, spec.norm_eps)
