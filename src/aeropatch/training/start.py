"""The detector that training starts from: a new one, or given weights fitted to new classes."""

import logging
from collections.abc import Sequence

import torch
from torch import nn

from aeropatch.detectors import architectures
from aeropatch.detectors.architectures import yolos
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.yolo import YoloNetwork
from aeropatch.hardware import default_device
from aeropatch.settings.training import DEFAULT_ARCHITECTURE, TrainingSettings

FINE_TUNING_RATE_SHARE = 0.25
log = logging.getLogger(__name__)


def new_detector(class_names: Sequence[str], settings: TrainingSettings) -> NetworkDetector:
    light = settings.variant == "light" if settings.variant else default_device().type == "cpu"
    name = architectures.variant_name(settings.arch or DEFAULT_ARCHITECTURE, light)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        pretrained = settings.backbone_weights == "imagenet"
        network = architectures.build_network(name, len(class_names), pretrained)
    size = None if settings.input_size == "native" else settings.input_size
    return NetworkDetector(network, class_names, Preprocessing(input_size=size))


def with_classes(
    detector: NetworkDetector, class_names: Sequence[str], seed: int
) -> NetworkDetector:
    """The same features under new output layers, wherever the class count shapes them."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = _untrained_twin(detector.network, len(class_names))
    fresh, trained = network.state_dict(), detector.network.state_dict()
    fitting = {name: one for name, one in trained.items() if one.shape == fresh[name].shape}
    network.load_state_dict(fresh | fitting)
    log.info("The data has other classes than the starting weights, so they are learned anew.")
    return NetworkDetector(network, class_names, detector.preprocessing, detector.nms_iou)


def default_learning_rate(network: nn.Module, fine_tuning: bool) -> float:
    rate = architectures.learning_rate(architectures.architecture_of(network))
    return rate * FINE_TUNING_RATE_SHARE if fine_tuning else rate


def _untrained_twin(network: nn.Module, class_count: int) -> nn.Module:
    name = architectures.architecture_of(network)
    if name is None and isinstance(network, YoloNetwork):
        return yolos.untrained(network.spec.replace(class_count=class_count))
    return architectures.build_network(str(name), class_count)
