"""Save a model as ONNX, or in the format it came from."""

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from aeropatch.checkpoints import save_state
from aeropatch.detectors import Detector, identify, load_detector
from aeropatch.detectors.darknet.writing import darknet_files, write_darknet
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.onnx.writing import write_onnx
from aeropatch.detectors.rewriting import write_like
from aeropatch.detectors.torchvision import TorchvisionNetwork
from aeropatch.detectors.transformers import TransformersNetwork
from aeropatch.detectors.ultralytics import UltralyticsNetwork
from aeropatch.detectors.yolo import YoloNetwork
from aeropatch.errors import InputError
from aeropatch.files import atomic_path
from aeropatch.settings.export import ExportSettings
from aeropatch.workspace import claim_file, claim_folder

RUN = {"job": "export"}


def export(
    model: Detector | Path | str | None, out: Path | str, settings: ExportSettings | None = None
) -> list[Path]:
    """Write the format that the suffix of `out` names, and return every file written.

    `.onnx`; `.pt` or `.pth` for a YOLO checkpoint or torchvision weights; `.weights` for Darknet;
    no suffix for a transformers folder. Earlier files of those names are set aside.
    """
    out, settings = Path(out), settings or ExportSettings()
    suffix = out.suffix.lower()
    written = darknet_files(out) if suffix == ".weights" else [out]
    _protect_inputs(written, [model, settings.like])
    detector = _exportable(load_detector(model, settings.input_size))
    if not suffix and isinstance(detector.network, TransformersNetwork):
        return _write_folder(out, detector.network)
    with ExitStack() as claims:
        for path in written:
            claims.enter_context(claim_file(path, RUN))
        _write_files(out, detector, settings)
    return written


def _write_files(out: Path, detector: NetworkDetector, settings: ExportSettings) -> None:
    suffix = out.suffix.lower()
    if suffix == ".onnx":
        write_onnx(out, detector, settings.fixed_size)
    elif suffix == ".weights":
        write_darknet(out, detector)
    elif suffix in (".pt", ".pth"):
        _write_checkpoint(out, detector, settings.like)
    else:
        raise InputError(
            f"{out} names no format for this model. End it in .onnx, .pt or .weights; "
            "only a transformers model is written as a folder."
        )


def _protect_inputs(written: Iterable[Path], inputs: Iterable[object]) -> None:
    sources = [Path(source) for source in inputs if isinstance(source, Path | str)]
    sources += [one for path in sources if path.suffix == ".cfg" for one in darknet_files(path)]
    for path in written:
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another --out.")


def _exportable(detector: Detector) -> NetworkDetector:
    if isinstance(detector, NetworkDetector):
        return detector
    raise InputError(
        f"{identify(detector).name} has no network that aeropatch can export. Export the weights "
        "it came from, or have your factory return a NetworkDetector."
    )


def _write_checkpoint(out: Path, detector: NetworkDetector, like: Path | None) -> None:
    network = detector.network
    if isinstance(network, TorchvisionNetwork):
        save_state(out, {name: one.cpu() for name, one in network.model.state_dict().items()})
    elif not isinstance(network, YoloNetwork | UltralyticsNetwork):
        raise InputError(f"{out}: this model has no checkpoint format. Export to .onnx.")
    elif like is None:
        raise InputError(
            f"{out}: a YOLO checkpoint is written as a copy of the one the model started from. "
            "Pass that file as --like, or export to .onnx."
        )
    else:
        write_like(out, detector, like)


def _write_folder(out: Path, network: TransformersNetwork) -> list[Path]:
    with tempfile.TemporaryDirectory() as staging:
        network.model.save_pretrained(staging)
        network.processor.save_pretrained(staging)
        names = sorted(path.name for path in Path(staging).iterdir())
        with claim_folder(out, RUN, names):
            for name in names:
                with atomic_path(out / name) as scratch:
                    shutil.copyfile(Path(staging, name), scratch)
    return [out / name for name in names]
