"""Text and JSON files, and the numbers in them."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from aeropatch.data import limits
from aeropatch.errors import InputError

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_COMMENT = r"#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)"
"""A spreadsheet's error cell is no comment."""
_TRAILING_COMMENT = re.compile(f" {_COMMENT}")
_NOT_CONTENT = re.compile(rf'{_COMMENT}|"?sep=.?"?$|[\s,;"]*$')
"""A comment, Excel's separator line or an empty row."""
_EMPTY_CELL = re.compile(r"(?:^|(?<=[,;]))\s*[,;]")
_FEWEST_FIELDS = 5


class Row(NamedTuple):
    fields: list[str]
    where: str
    """The file and line, for messages."""

    def numbers(self, start: int = 0, stop: int | None = None) -> list[float]:
        return [parse_number(field, self.where) for field in self.fields[start:stop]]


@contextmanager
def reading(path: Path, max_bytes: int) -> Iterator[None]:
    """Refuse a file that is too large, and name it in any error from opening or decoding it."""
    try:
        limits.require_size(path, max_bytes)
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_text(path: Path, max_bytes: int = limits.MAX_TEXT_BYTES) -> str:
    """UTF-8 with or without a BOM. Every kind of line ending becomes a newline."""
    with reading(path, max_bytes):
        return path.read_text(encoding="utf-8-sig")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Each line that is neither blank nor a # comment, stripped, after its number."""
    return list(_lines(path))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with reading(path, limits.MAX_TEXT_BYTES), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(map(str.strip, file), start=1):
            limits.require_at_most(
                len(line), limits.MAX_LINE_CHARACTERS, "characters in one line", path, "Correct it."
            )
            if not _NOT_CONTENT.match(line):
                yield number, line


def read_rows(path: Path) -> list[Row]:
    """A label file with one object a line."""
    lines = list(itertools.islice(_lines(path), limits.MAX_OBJECTS_PER_IMAGE + 1))
    limits.require_few_objects(len(lines), path)
    rows = (split_row(line, f"{path}, line {number}") for number, line in lines)
    return [row for row in rows if row.fields]


def split_row(line: str, where: str) -> Row:
    """Split at spaces, tabs, semicolons or commas. Beside another separator, 0,5 is a number."""
    cells = _TRAILING_COMMENT.split(line, maxsplit=1)[0].replace('"', " ").rstrip(",; \t")
    if _EMPTY_CELL.search(cells):
        raise InputError(f"{where} has an empty cell. Fill it in, or remove the line.")
    fields = cells.replace(";", " ").split()
    if "," in cells:
        if len(fields) >= _FEWEST_FIELDS:
            fields = [_with_decimal_point(field) for field in fields]
        fields = " ".join(fields).replace(",", " ").split()
    return Row(fields, where)


def read_json(path: Path) -> Any:
    with reading(path, limits.MAX_JSON_BYTES):
        content = path.read_bytes()
    count, fix = content.count(b"[") + content.count(b"{"), "Split it into several files."
    limits.require_at_most(count, limits.MAX_JSON_CONTAINERS, "lists and objects", path, fix)
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Correct or remove it.") from error


@contextmanager
def expecting(layout: str, where: object) -> Iterator[None]:
    """Report parsed JSON that lacks a key or has the wrong type somewhere as the file's fault."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{where} is not valid {layout}: {cause}. Export it again.") from error


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def parse_number(value: object, where: str) -> float:
    """A finite number. `where` names the file and the place in it, for the error."""
    text = str(value)
    try:
        number = float(_with_decimal_point(text.strip()) if "," in text else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        found = "nothing" if value is None else repr(text[:40])
        raise InputError(f"{where}: expected a number such as 12.5, but found {found}.")
    return number


def _with_decimal_point(text: str) -> str:
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
