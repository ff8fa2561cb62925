"""A user's own torchvision detector: a live model, a pickled one, or a stock model's weights."""

import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models import detection

from aeropatch.detectors.checks import expecting, tried
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import Inert
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.revival import revived
from aeropatch.detectors.torchvision.network import FAMILIES, TorchvisionNetwork
from aeropatch.errors import InputError

log = logging.getLogger(__name__)

WHAT = "a torchvision detector that aeropatch can run"
TWO_STAGE, DENSE = "roi_heads.box_predictor.cls_score.bias", "head.classification_head."
STOCK_MODELS = (
    # The builder, a key that tells it from those below it, its class biases, and anchors per cell.
    ("fasterrcnn_mobilenet_v3_large_fpn", "backbone.body.0.0.weight", TWO_STAGE, 1),
    ("fasterrcnn_resnet50_fpn_v2", "roi_heads.box_head.5.weight", TWO_STAGE, 1),
    ("fasterrcnn_resnet50_fpn", TWO_STAGE, TWO_STAGE, 1),
    ("fcos_resnet50_fpn", "head.regression_head.bbox_ctrness.bias", DENSE + "cls_logits.bias", 1),
    ("retinanet_resnet50_fpn_v2", DENSE + "conv.0.1.weight", DENSE + "cls_logits.bias", 9),
    ("retinanet_resnet50_fpn", DENSE + "cls_logits.bias", DENSE + "cls_logits.bias", 9),
    ("ssd300_vgg16", "backbone.scale_weight", DENSE + "module_list.0.bias", 4),
    (
        "ssdlite320_mobilenet_v3_large",
        "backbone.extra.0.0.0.weight",
        DENSE + "module_list.0.1.bias",
        6,
    ),
)
MOBILENET_TWINS = ("fasterrcnn_mobilenet_v3_large_fpn", "fasterrcnn_mobilenet_v3_large_320_fpn")
COCO_NAMES = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]


def from_model(model: nn.Module, names: Sequence[str] | None = None) -> NetworkDetector:
    """`names` are by label, with or without the background at label 0. `model` is left as it is."""
    with expecting(type(model).__name__, WHAT, "Give one name for each class."):
        return _detector(copy.deepcopy(model), names)


def from_pickled(path: Path, model: Inert) -> NetworkDetector:
    with expecting(path, WHAT):
        return _detector(revived(model), None)


def from_weights(path: Path, weights: Mapping[str, Tensor]) -> NetworkDetector | None:
    """None if the keys are not those of a stock model."""
    weights = {key.removeprefix("module."): tensor for key, tensor in weights.items()}
    for builder, telltale, biases, anchors in STOCK_MODELS:
        if telltale in weights and biases in weights:
            builder = _unambiguous(builder, path)
            with expecting(path, f"a stock {builder}"), torch.random.fork_rng(devices=[]):
                count = len(weights[biases]) // anchors
                model = getattr(detection, builder)(weights_backbone=None, num_classes=count)
                model.load_state_dict(weights)
                log.warning(
                    "%s holds only weights, so %s's default anchors and input size are assumed. "
                    "If you changed them, pass module:factory instead.", path, builder
                )  # fmt: skip
                return _detector(model, None)
    return None


def _unambiguous(builder: str, path: Path) -> str:
    if builder not in MOBILENET_TWINS:
        return builder
    if named := [twin for twin in MOBILENET_TWINS if twin in path.name]:
        return named[0]
    raise InputError(
        f"{path} fits both {' and '.join(MOBILENET_TWINS)}, which resize differently. "
        "Put the right one in the file's name, or pass module:factory."
    )


def _detector(model: Any, names: Sequence[str] | None) -> NetworkDetector:
    if not isinstance(model, FAMILIES):
        raise ValueError("it is none of Faster R-CNN, SSD, RetinaNet and FCOS")
    network = TorchvisionNetwork(model.float())
    count = _label_count(network)
    if names is None and count == len(COCO_NAMES):
        names, network.first_label = COCO_NAMES, 1
    elif names is None:
        names = [str(label) for label in range(count)]
    if len(names) == count - 1:
        network.first_label = 1
    else:
        names = names[network.first_label :]
    nms_iou = getattr(model, "roi_heads", model).nms_thresh
    return tried(NetworkDetector(network, names, _preprocessing(model.transform), nms_iou))


@torch.no_grad()
def _label_count(network: TorchvisionNetwork) -> int:
    """Each family keeps it elsewhere, and a replaced head may keep it nowhere."""
    device = next(network.parameters()).device
    logits = network.to(device).eval()(torch.zeros(1, 3, 64, 64, device=device)).class_logits
    return int(logits.shape[-1]) + network.first_label


def _preprocessing(transform: Any) -> Preprocessing:
    """The network pads for itself, as it must know where the picture ends."""
    if transform.fixed_size:
        width, height = transform.fixed_size
        return Preprocessing(input_size=width, input_height=height, stretch=True, multiple=1)
    return Preprocessing(
        input_size=transform.max_size,
        short_side=transform.min_size[-1],
        rounding="down",
        multiple=1,
    )
