"""Checks on where a job is told to write."""

from pathlib import Path

from aeropatch.errors import InputError


def with_suffix(out: Path | str, suffix: str) -> Path:
    if Path(out).suffix.lower() != suffix:
        raise InputError(f"--out is {out}, but this needs a file name that ends in {suffix}.")
    return Path(out)
