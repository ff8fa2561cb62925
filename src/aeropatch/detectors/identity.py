"""What a result records of the detector it measured."""

import hashlib
import inspect
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import numpy
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from aeropatch.detectors.protocol import Detector
from aeropatch.files import HASH_CHARACTERS, hash_file
from aeropatch.schema import Record

MAX_DEPTH = 8


class Identity(Record):
    name: str
    """Short, for display."""
    fingerprint: str
    """A hash of what affects the output: weights, architecture, classes and preprocessing."""


def identify(detector: Detector) -> Identity:
    """The detector's own `identity` if it has one; otherwise a hash of what it holds."""
    own = getattr(detector, "identity", None)
    if isinstance(own, Identity):
        return own
    name = getattr(detector, "name", None)
    return Identity(
        name=name if isinstance(name, str) and name else type(detector).__name__,
        fingerprint=fingerprint(detector, list(detector.class_names), _source_hash(detector)),
    )


def fingerprint(*values: object) -> str:
    """A hash of the tensors and plain values within any objects, the same in every process."""
    digest = _Digest()
    digest.add(values, MAX_DEPTH)
    return digest.sha.hexdigest()[:HASH_CHARACTERS]


def _source_hash(detector: object) -> str | None:
    """A user's code decides the output as much as their weights do."""
    with suppress(TypeError, OSError):
        return hash_file(Path(inspect.getfile(type(detector))))
    return None


class _Digest:
    def __init__(self) -> None:
        self.sha = hashlib.sha256()
        self._seen: dict[int, object] = {}

    def add(self, value: object, depth: int) -> None:
        if value is None or isinstance(value, str | bytes | int | float | Path):
            self.sha.update(repr(value).encode() + b",")
        elif isinstance(value, BaseModel):
            self.add(value.model_dump_json(), depth)
        elif isinstance(value, numpy.ndarray):
            self.add((value.shape, None if value.dtype.hasobject else value.tobytes()), 1)
        elif isinstance(value, Tensor):
            self.add(str(tuple(value.shape)), depth)
            self.sha.update(
                value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
            )
        elif depth and id(value) not in self._seen:
            self._seen[id(value)] = None if isinstance(value, tuple) else value
            if isinstance(value, tuple):
                del self._seen[id(value)]
            for part in _parts(value):
                self.add(part, depth - 1)


def _parts(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, type | ModuleType):
        return [value.__name__]
    if isinstance(value, nn.Module):
        return [repr(value), getattr(value, "spec", None), value.state_dict()]
    # What an object caches as it runs is private, and must not change its fingerprint.
    held = getattr(value, "__dict__", {})
    kept = {key: part for key, part in held.items() if key not in ("name", "_deployed")}
    return [type(value).__qualname__, kept]
