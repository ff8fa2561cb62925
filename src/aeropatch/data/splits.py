"""Train, validation and test images: the data's own splits, or automatic ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from aeropatch.data.dataset import Dataset
from aeropatch.data.scenes import related_groups
from aeropatch.errors import InputError
from aeropatch.sample import Sample

SHARES = {"val": 0.15, "test": 0.25}
"""Of the images, where a split is made automatically. Training keeps the rest."""

Group = Sequence[Sample]


class Splits(NamedTuple):
    train: Dataset
    val: Dataset
    test: Dataset


def three_way_split(dataset: Dataset) -> Splits:
    """The data's own splits, with any that are missing drawn from its training images.

    Where the data has train and val only, its val becomes the test split: it is what the detector
    was not fitted to.
    """
    train, val, test = (_declared(dataset, name) for name in ("train", "val", "test"))
    notes = []
    if not train:
        train, val, test = (val, [], test) if val else (test, [], [])
    if val and not test:
        val, test = [], val
        notes.append("The data has no test split, so its val split serves as one.")
    parts = {"train": train, "val": val, "test": test}
    missing = [name for name in ("test", "val") if not parts[name]]
    if missing:
        groups = related_groups(train)
        if len(groups) <= len(missing):
            raise InputError(
                f"{dataset.source} has too few separate scenes ({len(groups)}) to draw "
                f"{' and '.join(missing)} images from. Duplicates, tiles of one scene and frames "
                "of one video count once. Add images, or sort them into train, val and test folders."
            )
        parts |= _deal(groups, missing)
        notes.append(_drawn_note(parts, missing))
    return Splits(*(_as_split(dataset, name, part, notes) for name, part in parts.items()))


def training_split(dataset: Dataset, val: Dataset | None = None) -> tuple[Dataset, Dataset]:
    """Images to fit on and images to choose on. A declared test split is never among them."""
    train, own_val = _declared(dataset, "train"), _declared(dataset, "val")
    if not train:
        train, own_val = own_val, []
    if not train:
        raise InputError(f"{dataset.source} has only test images. Give data with a train split.")
    if val is not None:
        chosen = val.subset(_declared(val, "val") or _declared(val, "train") or val.samples)
        chosen = chosen.aligned_to(dataset.class_names)
        return dataset.subset(train).aligned_to(chosen.class_names), chosen
    if own_val:
        return dataset.subset(train), dataset.subset(own_val)
    groups = related_groups(train)
    if len(groups) == 1:
        both = dataset.subset(train, "The data shows one scene, which also serves for validation.")
        return both, both
    parts = _deal(groups, ["val"])
    notes = [_drawn_note(parts, ["val"])]
    return (
        _as_split(dataset, "train", parts["train"], notes),
        _as_split(dataset, "val", parts["val"], notes),
    )


def evaluation_split(dataset: Dataset) -> Dataset:
    """The test split, else the val split, else every image."""
    for name in ("test", "val"):
        if samples := _declared(dataset, name):
            return dataset if len(samples) == len(dataset) else dataset.subset(samples)
    return dataset


def _declared(dataset: Dataset, split: str) -> list[Sample]:
    return [sample for sample in dataset.samples if (sample.split or "train") == split]


def _deal(groups: Sequence[Group], held_out: Sequence[str]) -> dict[str, list[Sample]]:
    """Give each group to the split that is furthest below its share, objects first."""
    shares = {name: SHARES[name] for name in held_out}
    shares = {"train": 1 - sum(shares.values())} | shares
    parts: dict[str, list[Sample]] = {name: [] for name in shares}
    for group in sorted(groups, key=_dealing_order):
        parts[min(shares, key=lambda name: len(parts[name]) / shares[name])].extend(group)
    return {name: sorted(part, key=lambda sample: sample.name) for name, part in parts.items()}


def _dealing_order(group: Group) -> tuple[bool, int, str]:
    # Content hashes shuffle the groups in a way that renaming or converting the data cannot change.
    has_objects = any((~sample.labels.ignore).any() for sample in group)
    return not has_objects, -len(group), min(sample.image.content_hash for sample in group)


def _drawn_note(parts: dict[str, list[Sample]], drawn: Sequence[str]) -> str:
    sizes = ", ".join(f"{len(part)} {name}" for name, part in parts.items())
    return (
        f"The {' and '.join(drawn)} images were drawn automatically, keeping duplicates, tiles and "
        f"frames of one scene together: {sizes}."
    )


def _as_split(dataset: Dataset, name: str, samples: Group, notes: Sequence[str]) -> Dataset:
    return dataset.subset((replace(sample, split=name) for sample in samples), *notes)
