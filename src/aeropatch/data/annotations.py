"""What the format readers return: labels as a file states them, before any cleaning."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from aeropatch.errors import InputError
from aeropatch.sample import CocoIds

Outline = Sequence[float]
"""x1, y1, x2, y2, ... in order around a shape."""

EXAMPLES_NAMED = 3
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Shape(NamedTuple):
    outline: Outline
    label: str | None
    """None for an ignored region of any class."""
    ignore: bool = False
    crowd: bool = False


@dataclass
class Annotation:
    """The labels of one image."""

    source: Path
    """The file that they were read from."""
    shapes: list[Shape] = field(default_factory=list)
    class_names: Sequence[str] = ()
    """The classes that the format declares, in its order."""
    in_fractions: bool = False
    """Whether outlines are shares of the image's width and height, instead of pixels."""
    stated_size: tuple[float, float] | None = None
    """The image's width and height according to the file."""
    gsd_m: float | None = None
    split: str | None = None
    listed: bool = False
    """Whether the file lists its images, so that any others are not part of the dataset."""
    coco_ids: CocoIds | None = None


class Tally:
    """Counts what loading skipped, changed or assumed, and words it."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._places: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, sentence: str, noun: str, place: Path | str, count: int = 1) -> None:
        """In `sentence`, {} stands for the counted noun, as in "Skipped {} with no area"."""
        if count:
            self._counts[sentence, noun] += count
            places = self._places[sentence, noun]
            if len(places) <= EXAMPLES_NAMED:
                places[place.name if isinstance(place, Path) else place] = None

    def sentences(self) -> tuple[str, ...]:
        return tuple(
            f"{sentence.format(counted(self._counts[sentence, noun], noun))} ({examples([*at])})."
            for (sentence, noun), at in self._places.items()
        )


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def examples(names: Sequence[str]) -> str:
    return ", ".join(names[:EXAMPLES_NAMED]) + (" and more" if len(names) > EXAMPLES_NAMED else "")


def rectangle(left: float, top: float, right: float, bottom: float, turn_deg: float = 0) -> Outline:
    """Four corners, turned clockwise on the screen about their center."""
    corners = (left, top, right, top, right, bottom, left, bottom)
    if not turn_deg:
        return corners
    center = complex(left + right, top + bottom) / 2
    turn = complex(math.cos(math.radians(turn_deg)), math.sin(math.radians(turn_deg)))
    points = map(complex, corners[::2], corners[1::2])
    turned = [center + (point - center) * turn for point in points]
    return tuple(value for point in turned for value in (point.real, point.imag))


def centered(x: float, y: float, width: float, height: float, turn_deg: float = 0) -> Outline:
    return rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2, turn_deg)


def polygon(coordinates: Sequence[float], where: str) -> Outline:
    """Without the repeated first point that closes a ring."""
    if len(coordinates) % 2 or not coordinates:
        raise InputError(f"{where}: a polygon needs an x and a y for each point. Correct it.")
    closed = len(coordinates) > 8 and coordinates[:2] == coordinates[-2:]
    return coordinates[:-2] if closed else coordinates


def class_name(value: object) -> str:
    """With its spaces and accents in one form, however they were typed."""
    text = "" if value is None else _CONTROL_CHARACTERS.sub(" ", str(value))
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_set(flag: object) -> bool:
    """Whether a difficult, ignore or crowd flag is on."""
    return str(flag).strip().lower() in ("1", "1.0", "2", "true", "yes")
