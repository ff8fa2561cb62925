"""Colours that a printer can make. The search's printability loss pulls pixels towards them."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aeropatch.errors import InputError
from aeropatch.files import write_text
from aeropatch.printing.proof import Proof, color_lattice, profile_proof

Palette = NDArray[np.float32]
"""(N, 3) sRGB in [0, 1]."""

MAX_COLORS = 4096
MAX_PALETTE_BYTES = 1 << 20
PALETTE_FORMAT_VERSION = 1
PROFILE_SUFFIXES = (".icc", ".icm")
# Chosen by eye to resemble four-colour inks on matte paper. No printer was measured.
_NEUTRALS = "1a1a1c 3f3f41 686869 939393 c0c0be f0efea"
_SOLIDS = "d0342f e2802b efd82e 8fba3c 1f9150 1b9a98 1e9bd2 2b5fa8 35327f 7b3386 d02a7c"
_TINTS = "eaa595 f0c796 f1e89f a6cf9f 9bcde3 9997c4 e6a2bf"
_SHADES = "74231f 7a5426 74702a 1c5234 1a4a63 43204a"
_HEX = re.compile(r"#?([0-9a-fA-F]{6})")
_VERSION = re.compile(r"# aeropatch palette (\d{1,9})\b")


def default_palette() -> Palette:
    """Thirty colours within reach of an ordinary printer."""
    codes = bytes.fromhex(f"{_NEUTRALS} {_SOLIDS} {_TINTS} {_SHADES}")
    return _fractions(np.frombuffer(codes, dtype=np.uint8))


def printable_colors(proof: Proof) -> Palette:
    """What a printer makes of colours from all over sRGB."""
    return np.unique(_fractions(proof(color_lattice())), axis=0)


def load_palette(path: Path | str) -> Palette:
    """From an ICC profile, or from text with a colour a line: hex, fractions, or 0 to 255."""
    path = Path(path)
    if path.suffix.lower() in PROFILE_SUFFIXES:
        return printable_colors(profile_proof(path))
    lines = _read_lines(path)
    colors = [_parse_color(line, f"{path}, line {number}") for number, line in lines]
    if not 0 < len(colors) <= MAX_COLORS:
        raise InputError(f"{path} has {len(colors)} colours. Give 1 to {MAX_COLORS}, one a line.")
    values = np.array(colors)
    is_hex = np.array([bool(_HEX.fullmatch(line)) for _, line in lines])
    if values[~is_hex].max(initial=0) <= 1:
        values[~is_hex] *= 255
    elif ((values > 0) & (values < 1)).any():
        raise InputError(f"{path} mixes fractions with values over 1. Use one scale throughout.")
    return _fractions(values)


def save_palette(palette: Palette, path: Path) -> None:
    codes = ["#" + bytes(color).hex() for color in (palette * 255).round().astype(np.uint8)]
    write_text(path, "\n".join([f"# aeropatch palette {PALETTE_FORMAT_VERSION}", *codes, ""]))


def _fractions(values: NDArray[np.uint8] | NDArray[np.float64]) -> Palette:
    return (values.reshape(-1, 3) / 255).astype(np.float32)


def _read_lines(path: Path) -> list[tuple[int, str]]:
    """Numbered lines, without blanks, comments and a header such as `r,g,b`."""
    try:
        if path.stat().st_size > MAX_PALETTE_BYTES:
            raise InputError(f"{path} is over 1 MiB, the limit for a palette.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the palette {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text or an .icc file. Save it as UTF-8.") from error
    if (version := _VERSION.match(text)) and int(version[1]) > PALETTE_FORMAT_VERSION:
        raise InputError(f"{path} was saved by a newer aeropatch. Upgrade to open it.")
    header = re.compile(r"\W*r(ed)?\W+g(reen)?\W+b(lue)?\W*", re.IGNORECASE)
    lines = enumerate((line.strip(' \t,;"') for line in text.splitlines()), start=1)
    return [
        (number, line)
        for number, line in lines
        if line and not header.fullmatch(line) and not re.match(r"#(\s|$)|sep=", line)
    ]


def _parse_color(line: str, where: str) -> list[float]:
    if code := _HEX.fullmatch(line):
        return [float(value) for value in bytes.fromhex(code[1])]
    # Between semicolons or tabs, a comma is a decimal point.
    cells = line.replace(",", ".") if re.search(r"[;\t]", line) else line
    try:
        values = [float(part) for part in re.split(r'[\s,;"]+', cells)]
    except ValueError:
        values = []
    if len(values) != 3 or not all(0 <= value <= 255 for value in values):
        raise InputError(
            f"{where}: {line[:40]!r} is not a colour. Write #rrggbb, or red, green and blue as "
            "fractions or from 0 to 255. A comment starts with # and a space."
        )
    return values
