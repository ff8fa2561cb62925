"""Toy detectors that count their passes, and a study of them on red squares."""

import json
import os
from collections import Counter
from pathlib import Path

from tests.toys import RedSquareDetector, red_squares, write_dota

CALLS = Counter()
"""Images measured and search steps taken, by detector."""
KILL_AT = {}
"""The count at which a kind of call raises KeyboardInterrupt."""
ROOT = Path(__file__).parents[2]


class Toy(RedSquareDetector):
    """Wary ones need more red, so they are easier to fool."""

    def __init__(self, label, wariness):
        self.label, self.wariness = label, wariness
        self.class_names = (os.environ.get("TOY_CLASS", "square"),)

    def candidates(self, images):
        self._count("steps", images.requires_grad)
        return super().candidates(images * (1 - self.wariness))

    def detect(self, images, min_score):
        self._count("images", len(images))
        return super().detect(images, min_score)

    def _count(self, kind, count):
        CALLS[kind, self.label] += count
        CALLS[kind] += count
        if CALLS[kind] > KILL_AT.get(kind, float("inf")):
            raise KeyboardInterrupt


class Closed:
    class_names = ("square",)

    def detect(self, images, min_score):
        return RedSquareDetector().detect(images, min_score)


class Broken(Toy):
    def detect(self, images, min_score):
        raise RuntimeError("the lens fell off")


def a():
    return Toy("a", 0)


def b():
    return Toy("b", 0.02)


def c():
    return Toy("c", 0.04)


def broken():
    return Broken("broken", 0)


def toy(name):
    return f"tests.study.lab:{name}"


def write_data(folder, class_name="square", test_images=3):
    squares = red_squares(4 + test_images, size=128, objects=3)
    squares = type(squares)(squares.samples, (class_name,))
    parts = {"train": slice(3), "val": slice(3, 4), "test": slice(4, None)}
    for name, part in parts.items():
        write_dota(squares.subset(squares.samples[part]), folder / name)
    return folder


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(part)}" for key, part in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def write_study(folder, **changes):
    values = {"train": "train", "val": "val", "test": "test", "detectors": [toy("a"), toy("b")]}
    values |= {"threats": ["on"], "recipes": ["thys"], "steps": 4} | changes
    lines = [f"{key} = {toml(value)}\n" for key, value in values.items() if value is not None]
    (folder / "study.toml").write_text("".join(lines))
    return folder / "study.toml"
