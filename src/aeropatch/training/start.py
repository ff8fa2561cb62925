"""The detector that training starts from: a new one, or given weights fitted to new classes."""

import logging
from collections.abc import Sequence

import torch
from torch import nn

from aeropatch.data import Dataset
from aeropatch.detectors import Detector, Trainable, architectures, identify
from aeropatch.detectors.architectures import yolos
from aeropatch.detectors.network import NetworkDetector, Preprocessing
from aeropatch.detectors.yolo import YoloNetwork
from aeropatch.errors import InputError
from aeropatch.hardware import default_device
from aeropatch.settings.training import DEFAULT_ARCHITECTURE, TrainingSettings

FINE_TUNING_RATE_SHARE = 0.25
FOREIGN_RATE = 1e-4
"""For another library's network, which may be a transformer: low enough for any of them."""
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


def fitted_to(detector: Detector, data: Dataset, settings: TrainingSettings) -> Trainable:
    """Given weights, ready to learn the data's classes. Unchanged if they have those classes."""
    name = identify(detector).name
    if not isinstance(detector, Trainable):
        raise InputError(
            f"{name} cannot be trained. Give --init the weights that it was made from."
        )
    own = architectures.architecture_of(detector.network)
    if settings.arch and own and settings.arch != own.removesuffix(architectures.LIGHT):
        raise InputError(f"--init {name} is a {own}, not a {settings.arch}. Leave out --arch.")
    if settings.arch and not own:
        log.info("The architecture is that of %s; --arch is not used.", name)
    if set(data.class_names) == set(detector.class_names):
        return detector
    if isinstance(detector, NetworkDetector) and (own or isinstance(detector.network, YoloNetwork)):
        return _with_classes(detector, data.class_names, settings.seed)
    labelled = {label for label, count in data.object_counts().items() if count}
    if unknown := sorted(labelled - set(detector.class_names)):
        raise InputError(
            f"{name} has no class {unknown[0]!r}, and aeropatch cannot add classes to this kind of "
            "network. Rename the labels, or train a new detector with --arch."
        )
    return detector


def _with_classes(
    detector: NetworkDetector, class_names: Sequence[str], seed: int
) -> NetworkDetector:
    """The same features under new output layers, wherever the class count shapes them."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = _untrained_twin(detector.network, len(class_names))
    fresh, trained = network.state_dict(), detector.network.state_dict()
    fitting = {name: one for name, one in trained.items() if one.shape == fresh[name].shape}
    network.load_state_dict(fresh | fitting)
    log.info("The starting weights have other classes. The new model takes the data's.")
    steps = (detector.preprocessing, detector.nms_iou, detector.postprocessing)
    return NetworkDetector(network, class_names, *steps)


def is_foreign(network: nn.Module) -> bool:
    """Whether another library built it."""
    return architectures.architecture_of(network) is None and not isinstance(network, YoloNetwork)


def default_learning_rate(network: nn.Module, fine_tuning: bool) -> float:
    if is_foreign(network):
        return FOREIGN_RATE
    rate = architectures.learning_rate(architectures.architecture_of(network))
    return rate * FINE_TUNING_RATE_SHARE if fine_tuning else rate


def _untrained_twin(network: nn.Module, class_count: int) -> nn.Module:
    name = architectures.architecture_of(network)
    if name is None and isinstance(network, YoloNetwork):
        return yolos.untrained(network.spec.replace(class_count=class_count))
    return architectures.build_network(str(name), class_count)
