"""A Darknet model from its .cfg or its .weights, finding the other files beside it."""

import logging
import re
from pathlib import Path

from aeropatch.detectors.checks import class_names, expecting, tried
from aeropatch.detectors.darknet.config import parse_config
from aeropatch.detectors.darknet.weights import read_network
from aeropatch.detectors.network import NetworkDetector
from aeropatch.errors import InputError

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 1 << 20
SNAPSHOT = re.compile(r"_(best|last|final|\d+)$")
"""What Darknet's trainer appends to the .cfg file's name."""


def load_darknet(path: Path) -> NetworkDetector:
    config, weights = (_required(path, suffix) for suffix in (".cfg", ".weights"))
    with expecting(config, "a Darknet detector that aeropatch can run"):
        spec, preprocessing = parse_config(_text(config))
        network = read_network(weights, spec, config)
        return tried(NetworkDetector(network, _names(weights, spec.class_count), preprocessing))


def _companions(path: Path, suffix: str) -> list[Path]:
    """The file of the same name if there is one; otherwise all of that kind in the folder."""
    found = sorted(other for other in path.parent.iterdir() if other.suffix.lower() == suffix)
    for stem in (path.stem, SNAPSHOT.sub("", path.stem)):
        if named := [other for other in found if other.stem == stem]:
            return named
    return found


def _required(path: Path, suffix: str) -> Path:
    found = _companions(path, suffix)
    if len(found) != 1:
        raise InputError(
            f"{path} needs its {suffix} file, and there are {len(found)} beside it. "
            f"Put it there as {path.stem}{suffix}."
        )
    return found[0]


def _names(weights: Path, count: int) -> list[str]:
    found = _companions(weights, ".names")
    if len(found) != 1:
        log.warning("Classes are numbered, since there is no %s.", weights.with_suffix(".names"))
        return class_names(None, count)
    names = [line.strip() for line in _text(found[0]).splitlines() if line.strip()]
    if len(names) != count:
        raise InputError(
            f"{found[0]} names {len(names)} classes, but {weights} has {count}. "
            f"Put the right names, one a line, in {weights.stem}.names."
        )
    return names


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over 1 MiB, the limit for a Darknet text file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
