"""A set of labelled images, whatever format it came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from aeropatch.files import hash_values
from aeropatch.sample import Sample


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    class_names: tuple[str, ...]
    source: str = ""
    """Where it was loaded from, for messages."""
    labelled: bool = True
    """False for bare images, where a detector's clean detections stand in for truth."""
    notes: tuple[str, ...] = ()
    """Plain sentences that count whatever was skipped, clipped, missing or assumed."""

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the pixels, labels, splits or class names, but not with the paths."""
        contents = sorted(f"{sample.fingerprint} {sample.split}" for sample in self.samples)
        return hash_values(contents, self.class_names, self.labelled)

    def object_counts(self) -> dict[str, int]:
        """Objects of each class, difficult ones included. Crowds and regions are not objects."""
        counts = np.zeros(len(self.class_names), dtype=np.int64)
        for labels in (sample.labels for sample in self.samples):
            counts += np.bincount(labels.class_ids[~labels.crowd], minlength=len(counts))
        return dict(zip(self.class_names, counts.tolist(), strict=True))

    def subset(self, samples: Iterable[Sample], *notes: str) -> Self:
        return replace(self, samples=tuple(samples), notes=(*self.notes, *notes))

    def with_gsd(self, gsd_m: float | None) -> Self:
        """With this ground resolution wherever the data states none."""
        if gsd_m is None or all(sample.gsd_m for sample in self.samples):
            return self
        return self.subset(replace(sample, gsd_m=sample.gsd_m or gsd_m) for sample in self.samples)

    def aligned_to(self, class_names: Sequence[str]) -> Self:
        """Renumbered so that these classes come first, in this order."""
        names = tuple(dict.fromkeys((*class_names, *self.class_names)))
        if names == self.class_names:
            return self
        # The last entry keeps ignored regions at -1.
        new_ids = np.array([*map(names.index, self.class_names), -1], dtype=np.int64)
        samples = tuple(
            replace(old, labels=replace(old.labels, class_ids=new_ids[old.labels.class_ids]))
            for old in self.samples
        )
        return replace(self, samples=samples, class_names=names)
