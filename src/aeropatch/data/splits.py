"""Train, validation and test images: the data's own splits, or automatic ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from aeropatch.data.dataset import Dataset
from aeropatch.data.parts import cut_into_parts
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
    if missing := [name for name in ("test", "val") if not parts[name]]:
        parts |= _draw(train, missing, notes)
    if not parts["test"] or (
        "test" in missing and _has_objects(train) > _has_objects(parts["test"])
    ):
        raise InputError(
            f"{dataset.source} has only one scene with objects, so no test images can be kept "
            "apart: duplicates, tiles of one scene and frames of one video count once. Add other "
            "scenes, or sort the images into train, val and test folders."
        )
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
    notes: list[str] = []
    parts = _draw(train, ["val"], notes)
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


def _draw(samples: Group, held_out: Sequence[str], notes: list[str]) -> dict[str, list[Sample]]:
    """Train, and the `held_out` splits. With too few scenes, val gives way before test does."""
    # One image needs no comparing, which would read all of a large one.
    groups = related_groups(samples) if len(samples) > 1 else [list(samples)]
    if len(groups) <= len(held_out):
        groups = _cut_apart(groups, notes)
    useful = sum(map(_has_objects, groups)) or len(groups)
    drawn = held_out[: max(useful - 1, int(len(groups) > 1 and "test" in held_out))]
    parts = _deal(groups, drawn)
    if drawn:
        notes.append(_drawn_note(parts, drawn))
    if "val" in held_out and "val" not in drawn:
        parts["val"] = parts["train"]
        notes.append("There are too few scenes for a val split, so training images stand in.")
    return parts


def _cut_apart(groups: Sequence[Group], notes: list[str]) -> list[list[Sample]]:
    """Large images that are alone in their scene become several parts."""
    apart: list[list[Sample]] = []
    for group in groups:
        parts = cut_into_parts(group[0]) if len(group) == 1 else []
        apart.extend([[part] for part in parts] or [list(group)])
        if len(parts) > 1:
            notes.append(
                f"{group[0].name} was cut into {len(parts)} parts, to be split. "
                "Objects on a cut are ignored."
            )
    return apart


def _has_objects(group: Group) -> bool:
    return any((~sample.labels.ignore).any() for sample in group)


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
    return not _has_objects(group), -len(group), min(sample.image.content_hash for sample in group)


def _drawn_note(parts: dict[str, list[Sample]], drawn: Sequence[str]) -> str:
    sizes = ", ".join(f"{len(part)} {name}" for name, part in parts.items())
    return (
        f"The {' and '.join(drawn)} images were drawn automatically, keeping duplicates, tiles and "
        f"frames of one scene together: {sizes}."
    )


def _as_split(dataset: Dataset, name: str, samples: Group, notes: Sequence[str]) -> Dataset:
    return dataset.subset((replace(sample, split=name) for sample in samples), *notes)
