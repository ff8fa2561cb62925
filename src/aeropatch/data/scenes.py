"""Which images show the same place, and so must stay on one side of a split."""

from collections.abc import Sequence

from aeropatch.sample import Sample


def related_groups(samples: Sequence[Sample]) -> list[list[Sample]]:
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.scene, []).append(sample)
    return list(groups.values())
