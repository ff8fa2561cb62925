"""The part of a check that needs no detector."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from aeropatch.data import Dataset
from aeropatch.data.annotations import counted, examples
from aeropatch.errors import InputError
from aeropatch.jobs.check.findings import ObjectSizes, SplitSize
from aeropatch.render.placement import MIN_USEFUL_SIDE_PX, find_sites, place
from aeropatch.sample import Sample
from aeropatch.target import resolve_target
from aeropatch.threat import Threat

MEASURED_IMAGES = 200
"""For each class, when sizing a threat's pieces."""
MEASURED_CLASSES = 100
MANY = 0.25


def by_split(dataset: Dataset) -> dict[str, list[Sample]]:
    """Beside declared splits, images in none train."""
    if not any(sample.split for sample in dataset.samples):
        return {"all": list(dataset.samples)}
    splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
    for sample in dataset.samples:
        splits[sample.split or "train"].append(sample)
    return {name: samples for name, samples in splits.items() if samples}


def spread(samples: Sequence[Sample], most: int) -> list[Sample]:
    count = min(len(samples), most)
    return [samples[index * len(samples) // count] for index in range(count)]


def split_sizes(dataset: Dataset) -> dict[str, SplitSize]:
    return {
        name: SplitSize(
            images=len(samples),
            objects=sum(int((~sample.labels.crowd).sum()) for sample in samples),
            scenes=len({sample.scene for sample in samples}),
        )
        for name, samples in by_split(dataset).items()
    }


def object_sizes(dataset: Dataset) -> dict[str, ObjectSizes]:
    objects = [sample.labels[~sample.labels.crowd] for sample in dataset.samples]
    sizes = np.concatenate([labels.sizes_px for labels in objects]).astype(np.float64)
    class_ids = np.concatenate([labels.class_ids for labels in objects])
    found = {}
    for class_id in np.unique(class_ids).tolist():
        small, median, large = np.percentile(sizes[class_ids == class_id], (5, 50, 95)).round(1)
        name = dataset.class_names[class_id]
        found[name] = ObjectSizes(small_px=small, median_px=median, large_px=large)
    return found


def emptiness(dataset: Dataset) -> Iterator[str]:
    if not dataset.labelled:
        yield "No labels were found, so a detector's own clean detections will stand in for truth."
        return
    for name, samples in by_split(dataset).items():
        if all(sample.labels.ignore.all() for sample in samples):
            where = "The data" if name == "all" else f"The {name} split"
            yield f"{where} has no objects to measure. Check its label files."


def leaks(dataset: Dataset, duplicates: Sequence[Sequence[Sample]]) -> Iterator[str]:
    scenes: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in dataset.samples:
        scenes[sample.scene].append(sample)
    for groups, noun, how in (
        (duplicates, "picture", "duplicates or near-duplicates"),
        (scenes.values(), "scene", "tiles, frames or augmented copies"),
    ):
        if pairs := [pair for group in groups if (pair := _across_splits(group))]:
            yield (
                f"Found {counted(len(pairs), noun)} in more than one split, as {how}, which "
                f"overstates a patch's damage. Keep each in one split: {examples(pairs)}."
            )


def _across_splits(group: Sequence[Sample]) -> str | None:
    names = {sample.split or "train": sample.name for sample in reversed(group)}
    return " = ".join(sorted(names.values())) if len(names) > 1 else None


def small_pieces(dataset: Dataset, threat: Threat, target: str | None) -> Iterator[str]:
    """For the target, or for the most numerous classes."""
    names = [name for name, count in Counter(dataset.object_counts()).most_common() if count]
    if target and names:
        label = target if target in names else target.partition("=")[0]
        names = [resolve_target(dataset, dataset.class_names, label).name]
    try:
        widths = {name: _narrowest_px(dataset, threat, name) for name in names[:MEASURED_CLASSES]}
    except InputError as error:
        yield str(error)
        return
    small = [
        f"{name} ({share:.0%}; typically {np.median(px):.1f} px)"
        for name, px in widths.items()
        if px and (share := np.less(px, MIN_USEFUL_SIDE_PX).mean()) >= MANY
    ]
    if small:
        yield (
            f"Objects are too small for threat {threat.name}. A piece is under "
            f"{MIN_USEFUL_SIDE_PX} px across, too few to carry a pattern, on: {examples(small)}. "
            "Use finer imagery or larger pieces."
        )


def _narrowest_px(dataset: Dataset, threat: Threat, name: str) -> list[float]:
    """For each object of a class, the width of its narrowest piece."""
    class_id = dataset.class_names.index(name)
    samples = [sample for sample in dataset.samples if class_id in sample.labels.class_ids]
    widths: list[float] = []
    for sample in spread(samples, MEASURED_IMAGES):
        sizes = place(find_sites(sample, class_id, threat), threat).sizes
        widths.extend(sizes.reshape(-1, 2 * len(threat.pieces)).min(1).tolist())
    return widths
