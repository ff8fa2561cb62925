"""Saving any detector whose weights were fine-tuned, as a file that `load_detector` takes.

aeropatch's own architectures and the anchor-based YOLOs are ordinary saved models. A network from
another library is stored with what rebuilds it. One that only the user's code can build is stored
as weights alone, and is named as `module:factory+FILE`, since a file must never choose code to run.
"""

import copy
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import safetensors.torch
import torch
from pydantic import Field, JsonValue
from torch import Tensor, nn

from aeropatch.detectors import saved, transformers, ultralytics
from aeropatch.detectors.cards import Card
from aeropatch.detectors.checks import expecting, tried
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import read_checkpoint
from aeropatch.detectors.postprocessing import Postprocessing
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import Detector, Trainable
from aeropatch.detectors.revival import revived
from aeropatch.detectors.torchvision import TorchvisionNetwork
from aeropatch.errors import InputError
from aeropatch.schema import Record

TUNED_FORMAT_VERSION = 1
LAYERS_KEY = "pickled_layers"
"""The one tensor of an ultralytics or torchvision model: its checkpoint's bytes, read as data."""


class Blueprint(Record):
    library: Literal["ultralytics", "torchvision", "transformers"]
    arguments: dict[str, JsonValue]
    class_names: Annotated[tuple[str, ...], Field(min_length=1, max_length=10_000)]
    preprocessing: Preprocessing
    postprocessing: Postprocessing
    nms_iou: Annotated[float, Field(gt=0, le=1)]


class TunedCard(Card):
    KEY = "aeropatch.tuned"
    IF_MISSING = "holds no weights fine-tuned by aeropatch. Check it."

    format_version: int = TUNED_FORMAT_VERSION
    blueprint: Blueprint | None = None
    """None where only the user's code can build the network."""
    factory: str | None = None
    """That code's name, for messages."""
    provenance: dict[str, JsonValue] = Field(default_factory=dict)


def save_tuned(path: Path, detector: Trainable, provenance: Mapping[str, Any] | None = None) -> str:
    """Write one file, atomically. Returns what to pass to `load_detector` or `--detector`."""
    if isinstance(detector, NetworkDetector) and _is_own(detector):
        saved.save_model(path, detector, provenance)
        return str(path)
    blueprint, tensors = _taken_apart(path, detector)
    factory = None if blueprint else getattr(detector, "factory", None) or "module:factory"
    card = TunedCard(
        blueprint=blueprint,
        factory=factory,
        provenance=json.loads(json.dumps(dict(provenance or {}))),
    )
    card.write(path, tensors)
    return str(path) if blueprint else f"{factory}+{path}"


def load_tuned(path: Path) -> NetworkDetector:
    card = TunedCard.read(path)
    if (plan := card.blueprint) is None:
        raise InputError(
            f"{path} holds fine-tuned weights for a network that your own code builds. "
            f"Pass --detector {card.factory}+{path}"
        )
    with expecting(path, "a whole model", "Copy it again."):
        network = _rebuilt(path, plan, safetensors.torch.load_file(path))
        steps = (plan.preprocessing, plan.nms_iou, plan.postprocessing)
        return tried(NetworkDetector(network, plan.class_names, *steps))


def with_tuned_weights(detector: Detector, path: Path) -> Detector:
    """A copy of the detector with the weights that `save_tuned` stored for it."""
    if not isinstance(detector, Trainable):
        raise InputError(f"{path} cannot be applied: the factory's detector is not Trainable.")
    if TunedCard.read(path).blueprint is not None:
        raise InputError(f"{path} is a whole model. Pass it alone as --detector.")
    network = copy.deepcopy(detector.network)
    with expecting(path, "for this factory's network", "Name the factory it was tuned from."):
        network.load_state_dict(safetensors.torch.load_file(path))
    return detector.with_network(network)


def _is_own(detector: NetworkDetector) -> bool:
    try:
        saved.require_savable(detector)
    except InputError:
        return False
    return type(detector) is NetworkDetector


def _taken_apart(path: Path, detector: Trainable) -> tuple[Blueprint | None, dict[str, Tensor]]:
    network = detector.network
    weights = {name: one.cpu().contiguous().clone() for name, one in network.state_dict().items()}
    if type(detector) is not NetworkDetector:
        return None, weights
    if type(network) is transformers.TransformersNetwork:
        return _blueprint(detector, "transformers", transformers.blueprint(network)), weights
    if type(network) is ultralytics.UltralyticsNetwork:
        plan = _blueprint(detector, "ultralytics", {"nms_free": network.nms_free})
    elif type(network) is TorchvisionNetwork:
        plan = _blueprint(detector, "torchvision", {"first_label": network.first_label})
    else:
        return None, weights
    try:
        tensors = {LAYERS_KEY: _pickled(network.model)}
        _rebuilt(path, plan, tensors)
    except Exception:  # A custom backbone or layer, which can fail to pickle in any way.
        return None, weights
    return plan, tensors


def _blueprint(detector: NetworkDetector, library: Any, arguments: dict[str, Any]) -> Blueprint:
    return Blueprint(
        library=library,
        arguments=arguments,
        class_names=detector.class_names,
        preprocessing=detector.preprocessing,
        postprocessing=detector.postprocessing,
        nms_iou=detector.nms_iou,
    )


def _pickled(layers: nn.Module) -> Tensor:
    file = io.BytesIO()
    torch.serialization.save(layers, file)
    return torch.frombuffer(file.getbuffer(), dtype=torch.uint8)


def _rebuilt(path: Path, plan: Blueprint, tensors: dict[str, Tensor]) -> nn.Module:
    arguments: dict[str, Any] = plan.arguments
    if plan.library == "transformers":
        network = transformers.from_blueprint(arguments)
        network.load_state_dict(tensors)
        return network
    layers = read_checkpoint(path, tensors[LAYERS_KEY].numpy().tobytes())
    if plan.library == "torchvision":
        return TorchvisionNetwork(revived(layers), **arguments)
    ultralytics.import_ultralytics()
    return ultralytics.UltralyticsNetwork(revived(layers), **arguments)
