"""PyTorch checkpoints as data: no class or function that a file names is imported or called."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from aeropatch.errors import InputError

MAX_PICKLE_BYTES = 64 << 20
MAX_MODULES = 20_000
STOOD_IN = re.compile(
    r"(models|ultralytics|torch\.nn\.modules|torchvision\.(models|ops|transforms)|numpy|pathlib)\..+"
    r"|(yolov[35]\.(models|utils)|utils\.(activations|loss)|torch\.optim|omegaconf)\..+"
    r"|argparse\.Namespace|types\.SimpleNamespace|(builtins|__builtin__)\.getattr"
)
"""Names that checkpoints hold for good reason. Each is replaced by an `Inert` class."""


class Inert:
    """Stands in for a pickled object: keeps what it was made from, and does nothing."""

    pickled_name: ClassVar[str]
    arguments: tuple[Any, ...]
    called = False
    state: Any = None

    def __new__(cls, *arguments: object) -> Self:
        instance = super().__new__(cls)
        instance.arguments = arguments
        return instance

    def __init__(self, *arguments: object) -> None:
        self.called = True

    def __setstate__(self, state: object) -> None:
        self.state = state

    @property
    def kind(self) -> str:
        """The class's name without its module."""
        return self.pickled_name.rpartition(".")[2]

    @property
    def is_module(self) -> bool:
        return isinstance(self.state, dict) and "_modules" in self.state

    @property
    def children(self) -> dict[str, "Inert"]:
        return {name: part for name, part in self.state["_modules"].items() if part is not None}

    def __getitem__(self, name: str) -> Any:
        """A module's attribute, child, parameter or buffer."""
        for store in ("_modules", "_parameters", "_buffers"):
            if name in self.state[store]:
                return self.state[store][name]
        return self.state[name]

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def named_modules(self) -> Iterator[tuple[str, "Inert"]]:
        """Itself and all below it, each under a prefix such as "model.0."."""
        waiting = [("", self)]
        for _ in range(MAX_MODULES):
            if not waiting:
                return
            prefix, module = waiting.pop()
            yield prefix, module
            waiting += [(f"{prefix}{key}.", part) for key, part in module.children.items()][::-1]
        raise ValueError(f"it has over {MAX_MODULES} modules")

    def state_dict(self) -> dict[str, Tensor]:
        return {
            prefix + name: tensor
            for prefix, module in self.named_modules()
            for name, tensor in {**module.state["_parameters"], **module.state["_buffers"]}.items()
            if tensor is not None
        }


@cache
def inert_class(name: str) -> type[Inert]:
    return type(name.rpartition(".")[2], (Inert,), {"pickled_name": name})


def read_checkpoint(path: Path) -> Any:
    """Tensors and plain values as they are, and every other object as an `Inert`."""
    try:
        with _only_safe_globals([]):
            _check_size(path)
            names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        _refuse_strangers(path, names)
        with _only_safe_globals([(inert_class(name), name) for name in names]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (InputError, OSError):
        raise
    except Exception as error:  # A damaged pickle can fail in any way at all.
        raise InputError(
            f"{path} is damaged or is not a PyTorch checkpoint ({type(error).__name__}). "
            "Copy or download it again, or save it anew with torch.save's defaults."
        ) from error


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        pickles = [entry for entry in archive.infolist() if entry.filename.endswith(".pkl")]
    if any(entry.file_size > MAX_PICKLE_BYTES for entry in pickles):
        raise InputError(f"{path} holds over 64 MiB besides its tensors, the limit for a model.")


def _refuse_strangers(path: Path, names: list[str]) -> None:
    strangers = sorted(name for name in names if not STOOD_IN.fullmatch(name))
    if strangers:
        raise InputError(
            f"{path} is refused: loading it would run {', '.join(strangers[:3])}. If you trust "
            "the file, load it in a function of your own and pass --detector module:factory."
        )


@contextmanager
def _only_safe_globals(allowed: list[Any]) -> Iterator[None]:
    """Other libraries add real classes to PyTorch's allow list, and a pickle could call those."""
    before = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    torch.serialization.add_safe_globals(allowed)
    try:
        yield
    finally:
        torch.serialization.clear_safe_globals()
        torch.serialization.add_safe_globals(before)
