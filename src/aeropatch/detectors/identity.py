"""What a result records of the detector it measured."""

import hashlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from logging import Logger
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from aeropatch.detectors.protocol import Detector
from aeropatch.files import HASH_CHARACTERS, hash_file
from aeropatch.schema import Record

MAX_DEPTH = 8
INCIDENTAL = ("name", "factory", "training", "architecture", "reentrant", "_deployed")
"""Attributes that leave the output as it is."""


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
    source = source_hash(detector) or source_hash(getattr(detector, "network", None))
    return Identity(
        name=name if isinstance(name, str) and name else type(detector).__name__,
        fingerprint=fingerprint(detector, list(detector.class_names), source),
    )


def fingerprint(*values: object) -> str:
    """A hash of the tensors and plain values within any objects, the same in every process."""
    digest = hashlib.sha256()
    for chunk in _chunks(values, ()):
        digest.update(chunk)
    return digest.hexdigest()[:HASH_CHARACTERS]


def source_hash(value: object) -> str | None:
    """Of the file that defines a user's class or function: code decides as much as weights do."""
    definition = value if isinstance(value, FunctionType) else type(value)
    if str(definition.__module__).startswith("aeropatch."):
        return None
    with suppress(TypeError, OSError):
        return hash_file(Path(inspect.getfile(definition)))
    return None


def _chunks(value: object, within: tuple[int, ...]) -> Iterator[bytes | memoryview]:
    """`within` holds the ids of the objects that lead here, to end cycles."""
    if value is None or isinstance(value, str | bytes | int | float | Path):
        yield repr(value).encode() + b","
    elif isinstance(value, numpy.ndarray | numpy.generic):
        yield repr(value.shape).encode() + (b"" if value.dtype.hasobject else value.tobytes())
    elif isinstance(value, Tensor):
        yield repr(value.shape).encode()
        yield value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
    elif len(within) < MAX_DEPTH and id(value) not in within:
        for part in _parts(value):
            yield from _chunks(part, (*within, id(value)))


def _parts(value: object) -> Iterable[object]:
    match value:
        case BaseModel():
            return [value.model_dump_json(exclude_defaults=True)]
        case Mapping():
            return chain.from_iterable(value.items())
        case list() | tuple():
            return value
        case set() | frozenset():
            return sorted(map(fingerprint, filter(_plain, value)))
        case type() | ModuleType() | Logger():
            return [getattr(value, "__name__", None)]
        case FunctionType() | MethodType() | partial() | CodeType():
            return _parts_of_code(value)
        case nn.Module():
            layers = [repr((type(part).__name__, _settings(part))) for part in value.modules()]
            return ["".join(layers), getattr(value, "spec", None), value.state_dict()]
    held = getattr(value, "__dict__", {})
    return [type(value).__name__, {key: held[key] for key in held if key not in INCIDENTAL}]


def _parts_of_code(value: FunctionType | MethodType | partial[Any] | CodeType) -> list[object]:
    match value:
        case FunctionType():
            enclosed = inspect.getclosurevars(value).nonlocals
            return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
    return [value.co_code, *value.co_consts, *value.co_names]


def _settings(module: nn.Module) -> list[tuple[str, object]]:
    held = vars(module)
    return sorted((key, held[key]) for key in held if key not in INCIDENTAL and _plain(held[key]))


def _plain(value: Any) -> bool:
    """Lists, shapes and None do not count: modules cache things in them as they run."""
    if type(value) in (tuple, dict):
        return all(map(_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)
