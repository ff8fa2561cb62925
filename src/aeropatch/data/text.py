"""Text files, and the numbers in them."""

import math
from pathlib import Path

from aeropatch.data import limits
from aeropatch.errors import InputError


def read_text(path: Path, max_bytes: int = limits.MAX_TEXT_BYTES) -> str:
    """UTF-8 with or without a BOM. Every kind of line ending becomes a newline."""
    try:
        limits.require_size(path, max_bytes)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Each line that is neither blank nor a # comment, stripped, after its number."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def parse_number(value: object, where: str) -> float:
    """A finite number. `where` names the file and the place in it, for the error."""
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        found = "nothing" if value is None else repr(str(value)[:40])
        raise InputError(f"{where}: expected a number such as 12.5, but found {found}.")
    return number
