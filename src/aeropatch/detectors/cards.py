"""Safetensors files that describe themselves in a versioned JSON card among their metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

import safetensors
import safetensors.torch
from torch import Tensor

from aeropatch.errors import InputError
from aeropatch.files import write_bytes
from aeropatch.schema import Record


class Card(Record):
    """A subclass gives `format_version` its default, which is also the newest that it reads."""

    KEY: ClassVar[str]
    """In the file's metadata."""
    IF_MISSING: ClassVar[str]
    """The cause and the fix, after the name of a file that has no such card."""

    format_version: int

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "pt") as file:
                values = json.loads(file.metadata()[cls.KEY])
            is_newer = values["format_version"] > cls.model_fields["format_version"].default
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} {cls.IF_MISSING}") from error
        if is_newer:
            raise InputError(f"{path} was saved by a newer aeropatch. Upgrade to read it.")
        return cls.parse(values, path)

    def write(self, path: Path, tensors: Mapping[str, Tensor]) -> None:
        stored = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_bytes(path, safetensors.torch.save(stored, {self.KEY: self.model_dump_json()}))
