"""Count a dataset and find what would spoil an audit. Without a detector, torch is not loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aeropatch.data import Dataset, load_dataset
from aeropatch.data.scenes import duplicate_groups
from aeropatch.jobs.check import census, sheet
from aeropatch.jobs.check.findings import Check
from aeropatch.sample import Sample
from aeropatch.settings.check import CheckSettings
from aeropatch.threat import load_threat

if TYPE_CHECKING:
    from aeropatch.detectors import Detector

__all__ = ["Check", "check"]


def check(
    data: Dataset | Path | str,
    detector: "Detector | Path | str | None" = None,
    settings: CheckSettings | None = None,
    *,
    out: Path | str | None = None,
) -> Check:
    """Every image is decoded once, so a damaged one is found here and not during an audit.

    `out` is the contact sheet: a .png or .jpg file, or a folder for contact-sheet.png.
    """
    settings = settings or CheckSettings()
    picture = None if out is None else sheet.path_for(Path(out))
    threat = load_threat(settings.threat)
    threat = threat.replace(object_length_m=settings.object_length or threat.object_length_m)
    dataset = load_dataset(data, settings.gsd)
    duplicates = duplicate_groups(dataset.samples)
    found, drawn = _counted(dataset, duplicates), {}
    warnings = [*census.emptiness(dataset), *census.leaks(dataset, duplicates)]
    if detector is not None:
        from aeropatch.jobs.check.agreement import compare

        comparison = compare(dataset, detector, settings)
        found = found.replace(detector=comparison.agreement, clean_recall=comparison.clean_recall)
        warnings, drawn = warnings + comparison.warnings, comparison.detections
    target = found.detector.target if found.detector else settings.target
    warnings.extend(census.small_pieces(dataset, threat, target))
    if picture:
        suspects = found.detector.misaligned if found.detector else ()
        found = found.replace(contact_sheet=str(sheet.save(dataset, drawn, suspects, picture)))
    return found.replace(warnings=warnings)


def _counted(dataset: Dataset, duplicates: Sequence[Sequence[Sample]]) -> Check:
    samples = dataset.samples
    resolutions = [sample.gsd_m for sample in samples if sample.gsd_m]
    empty = (sample.name for sample in samples if dataset.labelled and sample.labels.crowd.all())
    return Check(
        images=len(dataset),
        objects=dataset.object_counts(),
        labelled=dataset.labelled,
        oriented=any(sample.labels.oriented for sample in samples),
        ignored=sum(int(sample.labels.ignore.sum()) for sample in samples),
        splits=census.split_sizes(dataset),
        sizes=census.object_sizes(dataset),
        gsd_m=(min(resolutions), max(resolutions)) if resolutions else None,
        images_without_objects=tuple(empty),
        duplicates=tuple(tuple(sample.name for sample in group) for group in duplicates),
        notes=dataset.notes,
        warnings=(),
    )
