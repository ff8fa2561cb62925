"""Detectors from the user's own code: `module:factory`, and the objects a factory may return."""

import importlib
import importlib.util
import re
import sys
from contextlib import suppress
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from aeropatch.detectors.maite import MaiteDetector, is_maite_model
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.protocol import Detector, Trainable
from aeropatch.errors import InputError
from aeropatch.files import hash_values

REFERENCE = re.compile(
    r"(?P<module>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)(\+(?P<tuned>.+))?"
)
"""`module:factory` or `file.py:factory`, perhaps followed by `+fine-tuned.safetensors`."""


def from_factory(module_name: str, name: str) -> Detector:
    reference = f"{module_name}:{name}"
    try:
        module = (
            _import_file(Path(module_name)) if module_name.endswith(".py") else _import(module_name)
        )
        factory: Any = reduce(lambda owner, part: getattr(owner, part), name.split("."), module)
        built = factory()
    except InputError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise InputError(
            f"{reference} failed: {type(error).__name__}: {error}. It must name a function that "
            "takes no arguments and returns a detector."
        ) from error
    detector = adapted(built, f"What {reference} returned")
    if isinstance(detector, NetworkDetector):
        detector = detector.with_network(detector.network)
        detector.name = detector.name or name
    if isinstance(detector, Trainable):  # Its fine-tuned weights will be named by this too.
        with suppress(AttributeError):
            detector.factory = reference  # type: ignore[attr-defined]
    return detector


def adapted(value: Any, described: str) -> Detector:
    """`value` is a model, or a model paired with its class names or image processor."""
    model, partner = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    if isinstance(model, Detector):
        return model
    if is_maite_model(model):
        return MaiteDetector(model, partner)
    bases = [kind.__module__ for kind in type(model).__mro__]
    if any(base.startswith("torchvision.models.detection") for base in bases):
        from aeropatch.detectors.torchvision import adapter

        return adapter.from_model(model, partner)
    if "ultralytics.engine.model" in bases:
        from aeropatch.detectors import ultralytics

        return ultralytics.from_model(model)
    if "transformers.modeling_utils" in bases and partner is not None:
        from aeropatch.detectors import transformers

        return transformers.from_model(model, partner)
    raise InputError(
        f"{described} is a {type(model).__name__}, not a detector. Give an object with "
        "`class_names` and `detect`, a MAITE, torchvision or ultralytics model, or a transformers "
        "model paired with its image processor."
    )


def _import(name: str) -> ModuleType:
    _make_importable(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    _make_importable(path.parent)
    # Named after the whole path, as two users' files may both be called detector.py.
    name = f"{path.stem}_{hash_values(str(path))[:8]}"
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _make_importable(folder: Path) -> None:
    """Last on the path, so that a stray file there cannot shadow a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
