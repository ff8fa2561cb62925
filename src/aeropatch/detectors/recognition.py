"""Which kind of model a path holds: by content wherever a format has a signature."""

from enum import Enum, auto
from pathlib import Path

from aeropatch.errors import InputError

MODEL_SUFFIXES = (".pt", ".pth", ".onnx", ".weights", ".safetensors")
ZIP, PICKLE, ONNX_VERSION_FIELD = b"PK\x03\x04", b"\x80", b"\x08"
GIT_LFS_POINTER = b"version https://git-lfs"


class Kind(Enum):
    CHECKPOINT = auto()
    SAFETENSORS = auto()
    ONNX = auto()
    DARKNET = auto()
    TRANSFORMERS = auto()


def model_in_folder(folder: Path) -> Path:
    """The folder itself if transformers saved it; otherwise the one model file in it."""
    if (folder / "config.json").is_file():
        return folder
    found = sorted(path for path in folder.iterdir() if path.suffix.lower() in MODEL_SUFFIXES)
    if len(found) != 1:
        raise InputError(
            f"{folder} has no config.json, and {len(found)} model files. Name the weights file."
        )
    return found[0]


def kind_of(path: Path) -> Kind:
    if path.is_dir() or path.name == "config.json":
        return Kind.TRANSFORMERS
    with path.open("rb") as file:
        start = file.read(len(GIT_LFS_POINTER))
    if start == GIT_LFS_POINTER:
        raise InputError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    if start[5:9] == b"\0\0\0{":  # The high bytes of the header's length, then its JSON.
        return Kind.SAFETENSORS
    if start.startswith((ZIP, PICKLE)):
        return Kind.CHECKPOINT
    if path.suffix.lower() in (".cfg", ".weights"):
        return Kind.DARKNET
    if start.startswith(ONNX_VERSION_FIELD):
        return Kind.ONNX
    if path.suffix == ".py":
        raise InputError(f"{path} is code. Name its function too, as {path}:factory.")
    raise InputError(
        f"{path} is not a weights file. Give a PyTorch checkpoint, safetensors, ONNX, or Darknet's "
        ".weights; if it should be one, copy or download it again."
    )
