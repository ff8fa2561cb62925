"""Tensors and plain values on disk. Reading them runs no code."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from aeropatch.errors import InputError
from aeropatch.files import write_bytes
from aeropatch.hardware import default_device


def save_state(path: Path, state: Mapping[str, object]) -> None:
    """Through memory, as torch.save reports a full disk as an obscure RuntimeError."""
    encoded = io.BytesIO()
    torch.save(state, encoded)
    write_bytes(path, encoded.getvalue())


def load_state(path: Path, newest_version: int) -> dict[str, Any]:
    """A state with a `format_version`, on this process's device."""
    try:
        state: dict[str, Any] = torch.load(path, default_device(), weights_only=True)
        version = state["format_version"]
    except (pickle.UnpicklingError, EOFError, KeyError, RuntimeError) as error:
        raise InputError(f"Cannot resume from {path}: it is damaged. Delete it.") from error
    if version > newest_version:
        raise InputError(f"{path} is from a newer aeropatch. Upgrade to resume.")
    return state
