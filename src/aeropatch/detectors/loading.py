"""From what the user names to a detector. A library is imported only if the model needs it."""

import re
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from aeropatch.detectors.checks import USE_A_FACTORY
from aeropatch.detectors.factory import REFERENCE, adapted, from_factory
from aeropatch.detectors.identity import identify
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import pickled_model, read_checkpoint
from aeropatch.detectors.protocol import Detector, WhiteBox
from aeropatch.detectors.recognition import Kind, kind_of, model_in_folder
from aeropatch.errors import InputError
from aeropatch.settings.inputs import BUILTIN, InputSize

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
FILE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".onnx", ".weights", ".cfg", ".safetensors", ".py")
WEIGHTS_KEYS = ("model", "state_dict", "model_state_dict")


def load_detector(
    source: Detector | Path | str | None, input_size: InputSize | None = None
) -> Detector:
    """`source` is a weights file, a model folder, a hub name, `module:factory` or a model.

    None is the built-in detector. `input_size` replaces the size that the weights record.
    """
    detector = _load(source)
    if input_size is None:
        return detector
    if not hasattr(detector, "with_input_size"):
        name = identify(detector).name
        raise InputError(f"{name} does its own resizing. Leave out --input-size.")
    resized: Detector = detector.with_input_size(None if input_size == "native" else input_size)
    return resized


def require_gradients(detector: Detector) -> WhiteBox:
    if isinstance(detector, WhiteBox):
        return detector
    raise InputError(
        f"{identify(detector).name} gives no gradients, so a patch cannot be searched on it. Run "
        "`aeropatch optimize` on the weights it was exported from, or on a stand-in made with "
        "`aeropatch train`, then measure that patch on this one with `aeropatch evaluate`."
    )


def _load(source: object) -> Detector:
    if source in (None, BUILTIN):
        from aeropatch.detectors.builtin import load_builtin

        return load_builtin()
    if not isinstance(source, Path | str):
        return adapted(source, "The model given")
    path = Path(source).expanduser()
    if str(source) and path.exists():
        path = model_in_folder(path) if path.is_dir() else path
        return _named(_from_path(path), path.resolve().name if path.is_dir() else path.stem)
    if reference := REFERENCE.fullmatch(str(source)):
        return _from_reference(*reference.group("module", "name", "tuned"))
    if _is_hub_name(path):
        from aeropatch.detectors.transformers import from_hub

        return _named(from_hub(path.as_posix()), path.name)
    raise InputError(
        f"There is no detector at {source}. Give a weights file, a model folder, a hub name such "
        "as facebook/detr-resnet-50, or module:factory."
    )


def _is_hub_name(path: Path) -> bool:
    """A mistyped path should fail at once, and not be sent to a server."""
    is_local = path.suffix.lower() in FILE_SUFFIXES or path.parent.is_dir()
    return HUB_NAME.fullmatch(path.as_posix()) is not None and not is_local


def _named(detector: Detector, name: str) -> Detector:
    if isinstance(detector, NetworkDetector):
        detector.name = name
    return detector


def _from_reference(module: str, name: str, weights: str | None) -> Detector:
    detector = from_factory(module, name)
    if weights is None:
        return detector
    from aeropatch.detectors.tuned import with_tuned_weights

    return _named(with_tuned_weights(detector, Path(weights)), Path(weights).stem)


def _from_path(path: Path) -> Detector:
    match kind_of(path):
        case Kind.TRANSFORMERS:
            from aeropatch.detectors.transformers import from_folder

            return from_folder(path if path.is_dir() else path.parent)
        case Kind.DARKNET:
            from aeropatch.detectors.darknet.reading import load_darknet

            return load_darknet(path)
        case Kind.ONNX:
            from aeropatch.detectors.onnx.reading import OnnxDetector

            return OnnxDetector(path)
        case Kind.SAFETENSORS:
            return _from_safetensors(path)
        case Kind.CHECKPOINT:
            return _from_checkpoint(path)


def _from_safetensors(path: Path) -> Detector:
    from aeropatch.detectors import saved

    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}. Copy it again.") from error
    if saved.ModelCard.KEY in metadata:
        return saved.load_model(path)
    from aeropatch.detectors import tuned

    if tuned.TunedCard.KEY in metadata:
        return tuned.load_tuned(path)
    return _from_bare_weights(path, safetensors.torch.load_file(path))


def _from_checkpoint(path: Path) -> Detector:
    checkpoint = read_checkpoint(path)
    model = pickled_model(checkpoint)
    if model is None:
        return _from_bare_weights(path, checkpoint)
    extras = checkpoint if isinstance(checkpoint, dict) else {}
    if model.pickled_name.startswith("ultralytics."):
        from aeropatch.detectors.ultralytics import from_checkpoint

        return from_checkpoint(path, extras, model)
    if model.pickled_name.startswith("torchvision."):
        from aeropatch.detectors.torchvision.adapter import from_pickled

        return from_pickled(path, model)
    from aeropatch.detectors.yolo.checkpoint import yolov5_detector

    return yolov5_detector(path, extras, model)


def _from_bare_weights(path: Path, content: Any) -> Detector:
    if (path.parent / "preprocessor_config.json").exists():
        return _from_path(path.parent)
    from aeropatch.detectors.torchvision.adapter import from_weights

    nested: list[Any] = (
        [content.get(key) for key in WEIGHTS_KEYS] if isinstance(content, dict) else []
    )
    for weights in filter(_is_state_dict, [content, *nested]):
        if detector := from_weights(path, weights):
            return detector
    raise InputError(f"{path} does not say which network its contents belong to. {USE_A_FACTORY}")


def _is_state_dict(value: object) -> bool:
    return isinstance(value, dict) and all(
        isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in value.items()
    )
