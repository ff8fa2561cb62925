"""data.yaml, and the other files that name a dataset's classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from aeropatch.data import limits
from aeropatch.data.annotations import class_name
from aeropatch.data.paths import (
    SPLIT_WORDS,
    absolute,
    expanded,
    in_any_case,
    split_named,
    written_parts,
)
from aeropatch.data.text import read_lines, read_text
from aeropatch.errors import InputError

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "_classes.txt", "labels.txt", "names.txt", "_darknet.labels")
_NULLS = ("", "~", "null", "None")


@dataclass(frozen=True)
class Config:
    path: Path
    names: Mapping[int, str] = field(default_factory=dict)
    entries: tuple[tuple[str, str], ...] = ()
    """Pairs of a split and the path of a folder or list of its images, as written."""
    base: str = ""
    has_keypoints: bool = False

    def locate(self, entry: str) -> Path | None:
        """Where an entry lies on this machine: as written, else by its longest tail that exists."""
        folder, parts = self.path.parent, written_parts(f"{self.base}/{entry}")
        as_written = expanded(self.base.replace("\\", "/")) / entry.replace("\\", "/")
        # A tail keeps the split's name, so that a missing val/images is never taken for images.
        shortest = 2 if split_named(*parts[-2:-1]) else 1
        tails = [Path(*parts[start:]) for start in range(len(parts) - shortest + 1)]
        candidates = [as_written, *(tail for tail in tails if ".." not in tail.parts)]
        if entry.startswith("../") and not self.base:
            # Roboflow writes ../train/images for a folder that lies beside its data.yaml.
            candidates.insert(0, Path(entry.removeprefix("../")))
        found = (in_any_case(absolute(folder / candidate)) for candidate in candidates)
        return next(filter(None, found), None)


def find_config(folders: Iterable[Path]) -> Config | None:
    """From the first of the folders that has a data.yaml or a list of class names."""
    for folder in folders:
        files = sorted(
            path for path in folder.iterdir() if not path.name.startswith(".") and path.is_file()
        )
        yamls = [path for path in files if path.suffix.lower() in YAML_SUFFIXES]
        usual = [path for path in yamls if path.stem.lower() in ("data", "dataset")]
        configs = [config for config in map(read_config, usual or yamls) if config.names]
        if len(configs) > 1:
            raise InputError(
                f"{folder} has both {configs[0].path.name} and {configs[1].path.name}. "
                "Give the one to use in place of the folder."
            )
        if configs:
            return configs[0]
        if listing := next(filter(is_name_list, files), None):
            return Config(listing, _listed_names(listing))
    return None


def is_name_list(path: Path) -> bool:
    return path.name.lower() in _NAME_LISTS or path.suffix.lower() == ".names"


def read_config(path: Path) -> Config:
    document = _read_yaml(path)
    values = {str(key).lower(): value for key, value in document.items() if value not in _NULLS}
    entries = [
        (SPLIT_WORDS[key], _text(entry, key, path))
        for key, value in values.items()
        if key in SPLIT_WORDS
        for entry in (value if isinstance(value, list) else [value])
    ]
    names, base = _names(values.get("names", []), path), _text(values.get("path", ""), "path", path)
    return Config(path, names, tuple(entries), base, "kpt_shape" in values)


def _read_yaml(path: Path) -> dict[Any, Any]:
    text = read_text(path, limits.MAX_YAML_BYTES).expandtabs(4).replace("\N{NO-BREAK SPACE}", " ")
    try:
        _require_plain(text, path)
        # This loader builds only text, lists and mappings, so a class "no" or "747" stays so.
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(
            f"{path} is not valid YAML: {cause[:300]}. A Windows path needs 'single' quotes."
        ) from error
    return document if isinstance(document, dict) else {}


def _require_plain(text: str, path: Path) -> None:
    aliases = depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        aliases += isinstance(event, yaml.AliasEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        fix = "Write the values out plainly."
        limits.require_at_most(aliases, limits.MAX_YAML_ALIASES, "YAML aliases", path, fix)
        limits.require_at_most(depth, limits.MAX_YAML_DEPTH, "levels", path, fix)


def _names(listed: object, path: Path) -> dict[int, str]:
    if not isinstance(listed, list | dict):
        listed = _text(listed, "names", path).split(",")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    try:
        names = {int(key): class_name(_text(name, "a class name", path)) for key, name in pairs}
    except ValueError as error:
        raise InputError(f"{path}: names needs a number before each name, as in 0: car.") from error
    return dict(sorted(names.items()))


def _listed_names(path: Path) -> dict[int, str]:
    return dict(enumerate(class_name(line) for _, line in read_lines(path)))


def _text(value: object, key: str, path: Path) -> str:
    if not isinstance(value, str):
        raise InputError(f"{path}: {key} must be plain text, not a nested list or mapping.")
    return value
