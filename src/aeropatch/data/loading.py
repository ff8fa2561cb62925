"""From a path to a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from aeropatch import progress
from aeropatch.data import paths
from aeropatch.data.annotations import Annotation, Tally
from aeropatch.data.cleaning import Cleaner
from aeropatch.data.dataset import Dataset
from aeropatch.data.images import open_image
from aeropatch.data.labels import read_labels
from aeropatch.data.layout import Layout, find_layout
from aeropatch.data.scenes import with_scenes
from aeropatch.errors import InputError
from aeropatch.sample import ImageSource, Sample

MAX_PIXEL_STRETCH = 1.05


def load_dataset(source: Dataset | Path | str, gsd_m: float | None = None) -> Dataset:
    """Read a dataset's folder, data.yaml, label file, list of images or single image.

    `gsd_m` serves where the data states no ground resolution. Pixels load only when asked for.
    """
    if isinstance(source, Dataset):
        return source.with_gsd(gsd_m)
    path, tally = paths.absolute(source), Tally()
    layout = find_layout(path, tally)
    if not layout.images:
        raise InputError(
            f"{layout.root} holds no images. Give the folder that holds both images and labels."
        )
    annotations = read_labels(layout, tally)
    labelled = bool(annotations)
    annotations |= _unlabelled(layout, annotations, tally)
    cleaner = Cleaner.for_dataset(annotations.values(), source, tally)
    images = progress.track(sorted(annotations, key=str), len(annotations), "Opening images")
    samples = [_sample(image, annotations[image], layout, cleaner) for image in images]
    samples = with_scenes(_agreeing(samples, path))
    dataset = Dataset(tuple(samples), cleaner.class_names, str(source), labelled)
    return replace(dataset, notes=tally.sentences()).with_gsd(gsd_m)


def _unlabelled(
    layout: Layout, annotations: Mapping[Path, Annotation], tally: Tally
) -> dict[Path, Annotation]:
    """The images without labels that still belong to the dataset.

    By custom, a missing label file means no objects. That does not hold for a whole folder
    without labels, such as a withheld test split, nor where one file lists the labelled images.
    """
    missing = [image for image in layout.images if image not in annotations]
    if not annotations:
        return {image: Annotation(image) for image in missing}
    labelled_folders = {
        (image.parent, layout.images[image])
        for image, annotation in annotations.items()
        if not annotation.listed
    }
    kept = {}
    for image in missing:
        if (image.parent, layout.images[image]) in labelled_folders:
            tally.add("Took {} with a missing label file to show no objects", "image", image)
            kept[image] = Annotation(image)
        else:
            tally.add("Left out {} that no labels cover", "image", image)
    return kept


def _sample(path: Path, annotation: Annotation, layout: Layout, cleaner: Cleaner) -> Sample:
    image, name = open_image(path), path.relative_to(layout.root).as_posix()
    split = layout.images[path] or annotation.split
    gsd_m = annotation.gsd_m or _ground_resolution(image, path, cleaner.tally)
    for sentence in getattr(image, "assumptions", ()):
        cleaner.tally.add(sentence, "image", path)
    labels = cleaner.labels(annotation, image)
    return Sample(name, image, labels, name, split, gsd_m, coco_ids=annotation.coco_ids)


def _ground_resolution(image: ImageSource, path: Path, tally: Tally) -> float | None:
    ground = getattr(image, "ground", None)
    size_m = ground.pixel_size_m(image.width / 2, image.height / 2) if ground else None
    if size_m is None:
        return None
    if max(size_m) > MAX_PIXEL_STRETCH * min(size_m):
        tally.add("Used a mean ground resolution for {} whose pixels are not square", "image", path)
    return float(f"{(size_m[0] * size_m[1]) ** 0.5:.6g}")


def _agreeing(samples: Sequence[Sample], source: Path) -> list[Sample]:
    """Oriented everywhere or nowhere, and without a split if the source is that very split."""
    oriented = any(sample.labels.oriented for sample in samples)
    only_split = {sample.split for sample in samples} == {paths.split_named(source.stem)}
    return [
        replace(
            sample,
            labels=replace(sample.labels, oriented=oriented),
            split=None if only_split else sample.split,
        )
        for sample in samples
    ]
