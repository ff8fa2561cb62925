"""aeropatch's own model file: safetensors, with a JSON card among its metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import safetensors.torch
import torch
from pydantic import Field, JsonValue
from torch import Tensor, nn

from aeropatch.detectors.architectures import NAMES, architecture_of, build_network
from aeropatch.detectors.cards import Card
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.postprocessing import Postprocessing
from aeropatch.detectors.yolo import YoloNetwork, YoloSpec
from aeropatch.errors import InputError

MODEL_FORMAT_VERSION = 1


class ModelCard(Card):
    KEY = "aeropatch"
    IF_MISSING = (
        "is not a model saved by aeropatch, or it is damaged. Copy it again; for weights from "
        "another tool, pass their model folder or module:factory."
    )

    format_version: int = MODEL_FORMAT_VERSION
    architecture: str | None
    """None for a YOLO that came from another tool."""
    spec: YoloSpec | None = None
    """A YOLO's layers and anchors."""
    class_names: Annotated[tuple[str, ...], Field(min_length=1, max_length=10_000)]
    preprocessing: Preprocessing
    postprocessing: Postprocessing = Field(default_factory=Postprocessing)
    nms_iou: Annotated[float, Field(gt=0, le=1)]
    provenance: dict[str, JsonValue] = Field(default_factory=dict)


def require_savable(detector: object) -> NetworkDetector:
    """Refuses a detector that `save_model` cannot store. `save_tuned` stores those."""
    if isinstance(detector, NetworkDetector) and (
        isinstance(detector.network, YoloNetwork) or architecture_of(detector.network)
    ):
        return detector
    raise InputError(
        "These weights cannot be saved as an aeropatch model, which holds one of aeropatch's own "
        "architectures or an anchor-based YOLO. Use `aeropatch.detectors.tuned.save_tuned`."
    )


def save_model(
    path: Path, detector: NetworkDetector, provenance: Mapping[str, Any] | None = None
) -> None:
    """Write one file, atomically. `provenance` holds JSON values that say where it came from."""
    network = require_savable(detector).network
    card = ModelCard(
        architecture=architecture_of(network),
        spec=network.spec if isinstance(network, YoloNetwork) else None,
        class_names=detector.class_names,
        preprocessing=detector.preprocessing,
        postprocessing=detector.postprocessing,
        nms_iou=detector.nms_iou,
        provenance=json.loads(json.dumps(dict(provenance or {}))),
    )
    card.write(path, {name: _compact(tensor) for name, tensor in network.state_dict().items()})


read_card = ModelCard.read


def load_model(path: Path) -> NetworkDetector:
    """Runs no code from the file, and downloads nothing."""
    card = read_card(path)
    tensors = safetensors.torch.load_file(path)
    try:
        network = _with_weights(card, tensors)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged: its weights do not fit the architecture it names. Copy it again."
        ) from error
    steps = (card.preprocessing, card.nms_iou, card.postprocessing)
    detector = NetworkDetector(network, card.class_names, *steps)
    detector.name = path.stem
    return detector


def _compact(tensor: Tensor) -> Tensor:
    """Kernels and matrices in float16. Vectors stay, since variances can leave its range."""
    if tensor.ndim > 1 and tensor.is_floating_point() and tensor.half().isfinite().all():
        return tensor.half()
    return tensor


def _with_weights(card: ModelCard, tensors: dict[str, Tensor]) -> nn.Module:
    network: nn.Module
    if card.spec is not None and card.spec.class_count == len(card.class_names):
        # Without storage, so that a spec cannot claim more memory than its file fills.
        with torch.device("meta"):
            network = YoloNetwork(card.spec)
        vars(network)["architecture"] = card.architecture
    elif card.spec is None and card.architecture in NAMES:
        with torch.random.fork_rng(devices=[]):
            network = build_network(str(card.architecture), len(card.class_names))
    else:
        raise ValueError("unknown architecture")
    # Copies, because the file is mapped into memory and may be replaced.
    network.load_state_dict({name: one.clone() for name, one in tensors.items()}, assign=True)
    return network.float()
