"""What file and folder names say: splits, roles, and which image a written path means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from aeropatch.data import limits
from aeropatch.errors import InputError

IMAGE_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".jp2")
)
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IMAGE_FOLDER = re.compile(r"(jpeg|png)?images?|imgs?")
_LABEL_FOLDER = re.compile(r"(labels?|labeltxt|annotations?)([-_ ].*)?|anns?|annfiles|xmls?|gt")
_AFTER_SPLIT_WORD = re.compile(
    r"data|set|split|images?|labels?|annotations?|coco|dev|challenge|original"
)
_OUTPUT_LOCK = re.compile(r"\.(.+)\.aeropatch\.lock")
_NOT_DATA = (
    *("__macosx", "@eadir", "lost+found", "$recycle.bin", "system volume information"),
    *("segmentationclass", "segmentationobject"),
)


def fold(name: str) -> str:
    """A name as file systems that ignore case and accent encoding compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_label_folder(name: str) -> bool:
    return bool(_LABEL_FOLDER.fullmatch(name.lower()))


def is_role_folder(name: str) -> bool:
    """Whether the name only says that the folder holds images, or labels."""
    return is_label_folder(name) or bool(_IMAGE_FOLDER.fullmatch(name.lower()))


@lru_cache(maxsize=1024)
def split_named(*names: str) -> str | None:
    """The split in the last name that has one: valid, train2017, obj_test_data; not test_site."""
    for name in reversed(names):
        words = re.findall(r"[^\W\d_]+", name.lower())
        words = [word for word in words if not _AFTER_SPLIT_WORD.fullmatch(word)]
        if words and words[-1] in SPLIT_WORDS:
            return SPLIT_WORDS[words[-1]]
    return None


@lru_cache(maxsize=1024)
def place(folder: Path) -> frozenset[str]:
    """A folder's identity apart from its role: images/val and valid/labels are one place."""
    names = (fold(name) for name in folder.parts if not is_role_folder(name))
    return frozenset(SPLIT_WORDS.get(name, name) for name in names)


def in_different_splits(one: frozenset[str], other: frozenset[str]) -> bool:
    splits = split_named(*sorted(one - other)), split_named(*sorted(other - one))
    return None not in splits and splits[0] != splits[1]


def written_parts(written: str) -> list[str]:
    """The names in a path that was written on any system."""
    return [part for part in re.split(r"[/\\]", written.strip().strip('"')) if part not in "."]


def expanded(path: Path | str) -> Path:
    # pathlib's own raises where ~name is a folder and not a user.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: Path | str) -> Path:
    """Without following links, so that a linked image keeps the labels beside the link."""
    return Path(os.path.normpath(expanded(path).absolute()))


def in_any_case(path: Path) -> Path | None:
    """The path as it exists here, though written on a system that ignores case."""
    with suppress(OSError, StopIteration):
        found = Path(path.anchor)
        for name in path.parts[1:]:
            alike = (entry for entry in found.iterdir() if fold(entry.name) == fold(name))
            found = found / name if (found / name).exists() else next(alike)
        return found
    return None


def walk(root: Path) -> list[Path]:
    """Every file below `root`, apart from hidden ones, masks and aeropatch's own results."""
    files: list[Path] = []
    for path in _files_below(root, ()):
        files.append(path)
        limits.require_at_most(
            len(files), limits.MAX_FILES, "files", root, "Give the dataset's own folder."
        )
    return sorted(files, key=str)


def _files_below(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors or (ancestors and (folder / ".aeropatch.lock").exists()):
        return
    with os.scandir(folder) as listing:
        entries = list(listing)
    ours = {match[1] for entry in entries if (match := _OUTPUT_LOCK.fullmatch(entry.name))}
    archives = tuple(f"{Path(name).stem}-previous-" for name in ours)
    for entry in entries:
        if entry.name in ours or entry.name.startswith((".", *archives)):
            continue
        if entry.is_dir():
            if entry.name.lower() not in _NOT_DATA:
                yield from _files_below(folder / entry.name, (*ancestors, real))
        elif entry.is_file() or entry.is_symlink():
            yield folder / entry.name


class ImageIndex:
    """Finds images by the names that label files and lists give them."""

    def __init__(self, images: Iterable[Path]) -> None:
        self.images = list(images)
        self._by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        for image in self.images:
            self._by_stem[fold(image.stem)].append(image)

    def with_stem(self, stem: str) -> list[Path]:
        return self._by_stem.get(fold(stem), [])

    def find(self, written: str, listed_in: Path) -> Path | None:
        """The image that best fits a path, which may be another machine's or lack its suffix."""
        parts = [fold(part) for part in written_parts(written)] or [""]
        stem = Path(parts[-1]).stem if is_image(Path(parts[-1])) else parts[-1]
        hints = place(listed_in.parent) | {split_named(listed_in.stem) or fold(listed_in.stem)}
        fits = {image: _fit(image, parts, hints) for image in self.with_stem(stem)}
        best = [image for image, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            raise InputError(
                f"{listed_in} names {written}, which could be {best[0]} or {best[1]}. "
                "Give the folder with the name, or rename one of them."
            )
        return best[0] if best else None

    def find_within_split(self, written: str, listed_in: Path) -> Path | None:
        """As `find`, but train.json never takes val/1.jpg in place of a missing train/1.jpg."""
        image = self.find(written, listed_in)
        if image is None or split_named(*written_parts(written)[:-1]):
            return image
        hints = place(listed_in.parent) | {listed_in.stem}
        return None if in_different_splits(hints, place(image.parent)) else image


def _fit(image: Path, parts: list[str], hints: frozenset[str]) -> tuple[int, int, bool]:
    folders = zip(reversed(image.parent.parts), reversed(parts[:-1]), strict=False)
    matches = [fold(mine) == theirs for mine, theirs in folders]
    here = place(image.parent)
    shared = len(here & hints) + (split_named(*sorted(here - hints)) in hints)
    return [*matches, False].index(False), shared, fold(image.name) == parts[-1]
