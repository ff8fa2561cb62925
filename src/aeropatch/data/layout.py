"""Which images make up a dataset, which split each is in, and where its labels may lie."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aeropatch.data import paths
from aeropatch.data.annotations import Tally
from aeropatch.data.config import YAML_SUFFIXES, Config, find_config, is_name_list, read_config
from aeropatch.data.paths import ImageIndex, is_image, split_named, walk
from aeropatch.data.text import read_lines
from aeropatch.errors import InputError

LABEL_SUFFIXES = (".txt", ".xml", ".json", ".geojson")
Images = dict[Path, str | None]
"""Each image's split, where the data says."""


@dataclass(frozen=True)
class Layout:
    root: Path
    images: Images
    label_files: list[Path]
    """Those in the folders that were asked for."""
    nearby_label_files: list[Path] = field(default_factory=list)
    """Those beside them, as labels/val lies beside images/val. They may serve other images too."""
    config: Config | None = None


def find_layout(source: Path, tally: Tally) -> Layout:
    if not source.exists():
        raise InputError(
            f"{source} does not exist. Give a dataset's folder, data.yaml or COCO file."
        )
    if source.is_dir():
        return _of_folder(source, tally)
    if source.suffix.lower() in YAML_SUFFIXES:
        config = read_config(source)
        return _of_config(config, tally) or _of_folder(source.parent, tally, config)
    if is_image(source):
        return _of_images({source: None}, None)
    if source.suffix.lower() == ".txt":
        return _of_images(dict.fromkeys(_listed_images(source, tally)), None, source)
    if source.suffix.lower() in LABEL_SUFFIXES:
        return _of_label_file(source)
    raise InputError(
        f"{source} is not a dataset that aeropatch reads. Unpack it if it is an archive, and give "
        "the folder, its data.yaml or its COCO file."
    )


def _of_folder(folder: Path, tally: Tally, config: Config | None = None) -> Layout:
    folder = _images_root(folder) if paths.is_label_folder(folder.name) else folder
    files = walk(folder)
    found = [path for path in files if is_image(path)]
    config = config or find_config([folder, *_surroundings(folder), *_holders_of_names(files)])
    layout = _of_config(config, tally) if config and config.path.parent == folder else None
    if layout:
        for image in (image for image in found if image not in layout.images):
            tally.add("Left out {} that the YAML file does not list", "image", image)
        return layout
    images = _listed_splits(found, filter(_is_image_list, files), tally)
    for image in (image for image in found if image not in images):
        images[image] = split_named(*image.parent.parts[len(folder.parts) :])
    return Layout(folder, images, _label_files(files), _nearby([folder], folder), config)


def _of_config(config: Config, tally: Tally) -> Layout | None:
    located = [(split, entry, config.locate(entry)) for split, entry in config.entries]
    listed: list[tuple[Path, str | None]] = []
    for split, entry, path in located:
        if path is None:
            tally.add("Found nothing at {} in the YAML file", "path", entry)
        elif path.is_dir() or is_image(path):
            files = walk(path) if path.is_dir() else [path]
            listed.extend((image, split) for image in files if is_image(image))
        else:
            listed.extend((image, split) for image in _listed_images(path, tally))
    return _of_images(_one_split_each(listed, tally), config, config.path) if listed else None


def _of_images(images: Images, config: Config | None, listing: Path | None = None) -> Layout:
    if not images:
        raise InputError(f"{listing} lists no image that exists. Correct its paths.")
    folders = sorted({image.parent for image in images})
    root = Path(os.path.commonpath(folders))
    homes = [*([listing.parent] if listing else []), root, *_surroundings(root)]
    beside = _label_files(path for folder in folders for path in folder.iterdir())
    config = config if config and config.names else find_config(homes)
    return Layout(root, images, [], sorted({*beside, *_nearby(folders, root)}), config)


def _of_label_file(file: Path) -> Layout:
    root = _images_root(file.parent)
    return Layout(root, dict.fromkeys(filter(is_image, walk(root))), [file])


def _images_root(labels: Path) -> Path:
    """The folder above annotations/, or the folder itself if that is not its name."""
    if paths.is_label_folder(labels.name) and not any(map(is_image, walk(labels))):
        return labels.parent
    return labels


def _surroundings(folder: Path) -> Iterator[Path]:
    """The folders above that are still the dataset's: a and a/images, for a/images/val."""
    names = [path.name for path in (folder, *folder.parents)]
    for level, parent in enumerate(folder.parents[:3]):
        name, above = names[level], names[level + 1]
        if not (paths.is_role_folder(name) or split_named(name) or paths.is_role_folder(above)):
            return
        yield parent


def _nearby(folders: Sequence[Path], root: Path) -> list[Path]:
    homes = {home for folder in (*folders, root) for home in _surroundings(folder)}
    files = []
    for path in (path for home in sorted(homes) for path in home.iterdir()):
        files.extend(walk(path) if paths.is_label_folder(path.name) and path.is_dir() else [path])
    return _label_files(files)


def _holders_of_names(files: Iterable[Path]) -> list[Path]:
    named = (path for path in files if is_name_list(path) or path.name.lower() == "data.yaml")
    return sorted({path.parent for path in named}, key=lambda path: (len(path.parts), path))


def _label_files(files: Iterable[Path]) -> list[Path]:
    return [
        path
        for path in files
        if path.suffix.lower() in LABEL_SUFFIXES
        and not (path.name.startswith(".") or is_name_list(path) or _is_image_list(path))
    ]


def _is_image_list(path: Path) -> bool:
    """train.txt, but not VOC's lists for single classes, such as car_train.txt."""
    stem = path.stem.lower().removeprefix("autosplit_").rstrip("0123456789")
    named = path.suffix.lower() == ".txt" and stem in paths.SPLIT_WORDS
    return named and (path.stem[-1].isalpha() or not _holds_labels(path))


def _holds_labels(path: Path) -> bool:
    """train2017.txt may be a list, or the labels of train2017.jpg."""
    lines = read_lines(path)
    return not lines or not is_image(Path(lines[0][1]))


def _listed_splits(images: Sequence[Path], lists: Iterable[Path], tally: Tally) -> Images:
    """From train.txt and its like. trainval.txt only adds images that no other list has."""
    lists = [path for path in lists if path.parent.name not in ("Layout", "Action", "Segmentation")]
    index = ImageIndex(images if lists else [])
    listed = [(image, path) for path in lists for image in _find_listed(path, index, tally)]
    splits = _one_split_each(
        [(image, split_named(path.stem)) for image, path in listed if path.stem != "trainval"],
        tally,
    )
    return {image: "train" for image, _ in listed} | splits


def _listed_images(listing: Path, tally: Tally) -> list[Path]:
    """As written where those paths exist; otherwise by name, anywhere in the dataset."""
    written = [line.strip('"').replace("\\", "/") for _, line in read_lines(listing)]
    exact = [paths.absolute(listing.parent / line) for line in written]
    if all(is_image(image) and os.path.isfile(image) for image in exact):  # noqa: PTH113
        return exact
    sets = [folder for folder in listing.parents[:2] if folder.name.lower() == "imagesets"]
    images = filter(is_image, walk(sets[0].parent if sets else listing.parent))
    elsewhere = filter(os.path.isfile, filter(is_image, exact))
    return _find_listed(listing, ImageIndex(sorted({*images, *elsewhere})), tally)


def _find_listed(listing: Path, index: ImageIndex, tally: Tally) -> list[Path]:
    found = [(line, index.find(line, listing)) for _, line in read_lines(listing)]
    for line in (line for line, image in found if image is None):
        tally.add("Could not find {} from the lists of images", "image", line[-60:])
    return [image for _, image in found if image]


def _one_split_each(listed: Iterable[tuple[Path, str | None]], tally: Tally) -> Images:
    """An image that was trained on cannot test; one listed for val and test can."""
    ranks: Mapping[str | None, int] = {"train": 0, "test": 1, "val": 2, None: 3}
    images: Images = {}
    for image, split in sorted(listed, key=lambda pair: ranks[pair[1]]):
        if (kept := images.setdefault(image, split)) != split:
            tally.add(f"Used {{}} only for {kept}, though also listed for {split}", "image", image)
    return images
