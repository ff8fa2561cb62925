"""From what the user names to a detector."""

from pathlib import Path

from aeropatch.detectors.identity import identify
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import read_checkpoint
from aeropatch.detectors.protocol import Detector, WhiteBox
from aeropatch.detectors.yolo.checkpoint import yolov5_detector
from aeropatch.errors import InputError
from aeropatch.settings.inputs import InputSize


def load_detector(
    source: Detector | Path | str | None, input_size: InputSize | None = None
) -> Detector:
    """`source` is a weights file or a detector; None is the built-in one."""
    detector = _load(source)
    if input_size is None:
        return detector
    if not isinstance(detector, NetworkDetector):
        raise InputError("This detector does its own resizing. Leave out --input-size.")
    return detector.with_input_size(None if input_size == "native" else input_size)


def _load(source: Detector | Path | str | None) -> Detector:
    if source is None:
        from aeropatch.detectors.builtin import load_builtin

        return load_builtin()
    if not isinstance(source, Path | str):
        return source
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no detector at {path}. Check the path.")
    if path.suffix == ".safetensors":
        from aeropatch.detectors.saved import load_model

        return load_model(path)
    checkpoint = read_checkpoint(path)
    detector = yolov5_detector(path, checkpoint, checkpoint.get("ema") or checkpoint["model"])
    detector.name = path.stem
    return detector


def require_gradients(detector: Detector) -> WhiteBox:
    if isinstance(detector, WhiteBox):
        return detector
    raise InputError(
        f"{identify(detector).name} gives no gradients, so a patch cannot be searched on it. Run "
        "`aeropatch optimize` on the weights it was exported from, or on a stand-in made with "
        "`aeropatch train`, then measure that patch on this one with `aeropatch evaluate`."
    )
