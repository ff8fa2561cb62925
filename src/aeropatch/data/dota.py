"""DOTA text: header lines, then `x1 y1 x2 y2 x3 y3 x4 y4 class difficult` in pixels."""

import re
from collections.abc import Sequence
from pathlib import Path

from aeropatch.data.annotations import Annotation, Shape, class_name, is_set
from aeropatch.data.text import Row, is_number, parse_number
from aeropatch.errors import InputError

_HEADER = re.compile(r"(imagesource|gsd|acquisition ?dates?) ?: ?(.*)", re.IGNORECASE)
_UNKNOWN = ("", "null", "none", "nan")


def is_dota(first: Row, path: Path) -> bool:
    fields = first.fields
    named = len(fields) > 8 and is_number(fields[0]) and not is_number(fields[8])
    in_its_folder = len(fields) > 8 and path.parent.name.lower().startswith("labeltxt")
    return named or in_its_folder or bool(_HEADER.fullmatch(" ".join(fields)))


def read_dota(rows: Sequence[Row], path: Path) -> Annotation:
    annotation = Annotation(path)
    for row in rows:
        header = _HEADER.fullmatch(" ".join(row.fields))
        if header is None:
            annotation.shapes.append(_shape(row))
        elif header[1].lower() == "gsd" and header[2].lower() not in _UNKNOWN:
            # A decimal comma has split the value in two.
            gsd_m = parse_number(header[2].replace(" ", ","), row.where)
            annotation.gsd_m = gsd_m if gsd_m > 0 else None
    return annotation


def _shape(row: Row) -> Shape:
    words = row.fields[8:]
    if not words:
        raise InputError(f"{row.where}: a DOTA line needs eight coordinates and a class name.")
    trailing: list[str] = []
    while len(words) > 1 and len(trailing) < 2 and _is_flag_or_score(words[-1]):
        trailing.insert(0, words.pop())
    # A lone 1.0 is a score: the flag is written as a whole number.
    difficult = bool(trailing) and "." not in trailing[0] and is_set(trailing[0])
    return Shape(row.numbers(0, 8), class_name(" ".join(words)), difficult)


def _is_flag_or_score(word: str) -> bool:
    return word.lower() in ("true", "false") or (is_number(word) and 0 <= float(word) <= 2)
