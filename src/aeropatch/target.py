"""Which class is under test, in the labels and in the detector."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aeropatch.data import Dataset
from aeropatch.errors import InputError


@dataclass(frozen=True)
class Target:
    name: str
    """As the labels spell it."""
    label_id: int
    detector_id: int


def resolve_target(dataset: Dataset, detector_classes: Sequence[str], wanted: str | None) -> Target:
    """`wanted` is NAME, LABELS=DETECTOR, or None when only one class fits."""
    present = [name for name, count in dataset.object_counts().items() if count]
    if not present:
        raise InputError(
            f"{dataset.source or 'The dataset'} has no labelled objects, so nothing can be "
            "measured. `aeropatch check` lists its empty and missing label files."
        )
    only_pair = len(present) == 1 and len(detector_classes) == 1
    name = wanted or _only_fit(present, detector_classes, only_pair)
    label_name, paired, detector_name = name.partition("=")
    if not paired or _find(name, present) is not None:
        label_name, detector_name = name, detector_classes[0] if only_pair else name
    label_index, detector_id = _find(label_name, present), _find(detector_name, detector_classes)
    if label_index is None:
        raise InputError(
            f"The labels have no {label_name!r}. They have: {_listed(present)}. Name one, or pair "
            "two names with --target LABELS=DETECTOR."
        )
    if detector_id is None:
        raise InputError(
            f"The detector has no class {detector_name!r}. It has: {_listed(detector_classes)}. "
            f"Pair the names with --target {label_name}=NAME."
        )
    found = present[label_index]
    return Target(found, dataset.class_names.index(found), detector_id)


def _only_fit(present: Sequence[str], detector_classes: Sequence[str], only_pair: bool) -> str:
    shared = [name for name in present if _find(name, detector_classes) is not None]
    if only_pair or len(shared) == 1:
        return (shared or present)[0]
    if shared:
        raise InputError(f"Several classes fit: {_listed(shared)}. Choose one with --target NAME.")
    raise InputError(
        f"No class name is shared by the labels ({_listed(present)}) and the detector "
        f"({_listed(detector_classes)}). Pair two with --target LABELS=DETECTOR."
    )


def _find(name: str, names: Sequence[str]) -> int | None:
    """An exact match, else one that differs only in case, spaces, hyphens or underscores."""
    if name in names:
        return list(names).index(name)
    plain = [re.sub(r"[\s_-]", "", other.casefold()) for other in (name, *names)]
    return plain.index(plain[0], 1) - 1 if plain[0] in plain[1:] else None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
