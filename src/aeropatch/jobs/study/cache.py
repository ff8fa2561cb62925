"""Finished pieces of work, each a file named by a hash of everything that affects it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from aeropatch.errors import InputError
from aeropatch.files import write_text
from aeropatch.metrics.outcomes import Outcome
from aeropatch.patch import Patch
from aeropatch.results.study import Measurement
from aeropatch.schema import Record

CACHE_VERSION = 1
"""Raise it when an evaluation would give other outcomes, or when these files change form."""
Saved = TypeVar("Saved", bound=Record)


class _Pass(Record):
    by_image: dict[str, Outcome]


@dataclass(frozen=True)
class Cache:
    """Writes are atomic, and a damaged file counts as missing."""

    root: Path

    @classmethod
    def within(cls, out: Path) -> "Cache":
        return cls(out / "cache" / f"v{CACHE_VERSION}")

    def patch_path(self, key: str) -> Path:
        return self.root / "patches" / f"{key}.png"

    def checkpoint_path(self, key: str) -> Path:
        return self.root / "searching" / f"{key}.pt"

    def patch(self, key: str) -> Patch | None:
        with suppress(InputError):
            return Patch.load(self.patch_path(key))
        return None

    def outcomes(self, key: str) -> dict[str, Outcome]:
        """By each image's own fingerprint, so that a changed label costs only its image."""
        saved = _read(_Pass, self.root / "passes" / f"{key}.json")
        return saved.by_image if saved else {}

    def save_outcomes(self, key: str, by_image: dict[str, Outcome]) -> None:
        write_text(self.root / "passes" / f"{key}.json", _Pass(by_image=by_image).model_dump_json())

    def measurement(self, key: str) -> Measurement | None:
        return _read(Measurement, self.root / "cells" / f"{key}.json")

    def save_measurement(self, key: str, measurement: Measurement) -> None:
        write_text(self.root / "cells" / f"{key}.json", measurement.model_dump_json())

    def remove_leftovers(self) -> None:
        """Of writes that a kill cut short."""
        for path in self.root.glob("*/.*.partial"):
            path.unlink()


def _read(kind: type[Saved], path: Path) -> Saved | None:
    with suppress(FileNotFoundError, ValidationError):
        return kind.model_validate_json(path.read_bytes())
    return None
