"""PyTorch checkpoints as data: no class or function that a file names is imported or called."""

import copyreg
import io
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from aeropatch.errors import InputError
from aeropatch.files import atomic_path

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


class _InertPickler(pickle._Pickler):
    """Writes each `Inert` as the object it stood for, again without importing its class."""

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, Inert):
            return NotImplemented
        if value.called:
            return type(value), value.arguments, value.state
        return copyreg.__newobj__, (type(value), *value.arguments), value.state  # type: ignore[attr-defined]

    def save_global(self, value: Any, name: str | None = None) -> None:
        if not (isinstance(value, type) and issubclass(value, Inert)):
            super().save_global(value, name)  # type: ignore[misc]
            return
        module, _, kind = value.pickled_name.rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{kind}\n".encode())  # type: ignore[attr-defined]
        self.memoize(value)  # type: ignore[attr-defined]


def write_checkpoint(path: Path, checkpoint: object) -> None:
    """The inverse of `read_checkpoint`."""
    pickler = SimpleNamespace(__name__="pickle", Pickler=_InertPickler)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        torch.serialization.save(checkpoint, file, pickle_module=pickler)


def pickled_model(checkpoint: object) -> Inert | None:
    """The network in a checkpoint. Like its trainers, this prefers the moving average."""
    parts = [checkpoint]
    if isinstance(checkpoint, dict):
        parts = [checkpoint.get("ema"), checkpoint.get("model")]
    return next((part for part in parts if isinstance(part, Inert) and part.is_module), None)


@cache
def inert_class(name: str) -> type[Inert]:
    return type(name.rpartition(".")[2], (Inert,), {"pickled_name": name})


def read_checkpoint(path: Path, content: bytes | None = None) -> Any:
    """Tensors and plain values as they are, and every other object as an `Inert`.

    `content` is a checkpoint that was stored within the file at `path`.
    """

    def source() -> Path | io.BytesIO:
        return path if content is None else io.BytesIO(content)

    try:
        names = _named_globals(path, source)
        _refuse_strangers(path, names)
        with _only_safe_globals([(inert_class(name), name) for name in names]):
            return torch.load(source(), map_location="cpu", weights_only=True)
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # A damaged pickle can fail in any way at all.
        raise InputError(
            f"{path} is refused: it is damaged, or cannot be read without running code from it. "
            "Copy or download it again, or save it anew with torch.save's defaults."
        ) from error


def _named_globals(path: Path, source: Callable[[], Path | io.BytesIO]) -> list[str]:
    """What the pickle names beyond tensors and containers."""
    if not zipfile.is_zipfile(source()):
        return []  # The format before PyTorch 1.6, of which only plain weights load.
    with zipfile.ZipFile(source()) as archive:
        if any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise InputError(
                f"{path} is TorchScript, which is code. Pass the checkpoint it was made from, or "
                "load it in a function of your own and pass --detector module:factory."
            )
        pickles = [entry for entry in archive.infolist() if entry.filename.endswith(".pkl")]
    if any(entry.file_size > MAX_PICKLE_BYTES for entry in pickles):
        raise InputError(f"{path} holds over 64 MiB besides its tensors, the limit for a model.")
    with _only_safe_globals([]):
        return torch.serialization.get_unsafe_globals_in_checkpoint(source())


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
