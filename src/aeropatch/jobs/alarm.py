"""Flag where images seem to hold a patch, and measure how often that is right."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from aeropatch import distributed, progress
from aeropatch.boxes import Boxes
from aeropatch.data import Dataset, evaluation_split
from aeropatch.defenses.alarm import Alarm
from aeropatch.defenses.saved import MaskModel, load_mask_model
from aeropatch.errors import InputError
from aeropatch.evaluation.measure import Trial, staged
from aeropatch.files import hash_file, write_text
from aeropatch.inference import Edit, detect_dataset, detect_edited, prefetched
from aeropatch.jobs.inputs import DataSource, open_data
from aeropatch.patch import Patch
from aeropatch.render.placement import Placements, find_sites
from aeropatch.results.alarm import AlarmReport, Flag, Pasted, Scan
from aeropatch.sample import Sample
from aeropatch.settings.defenses import AlarmSettings
from aeropatch.target import resolve_target
from aeropatch.workspace import claim_file


def alarm(
    data: DataSource,
    model: Path | str,
    patch: Patch | Path | str | None = None,
    settings: AlarmSettings | None = None,
    *,
    out: Path | str | None = None,
) -> AlarmReport:
    """Scan every image, labelled or not. `out` receives the report as JSON.

    With a `patch`, scan the test split twice instead: as it is, and with the patch pasted.
    """
    settings, loaded = settings or AlarmSettings(), load_mask_model(Path(model).expanduser())
    patch = Patch.load(patch) if isinstance(patch, Path | str) else patch
    dataset = open_data(data, settings.pasting)
    if patch is None:
        run = partial(scan, dataset, loaded, settings)
    else:
        run = partial(rehearse, evaluation_split(dataset), loaded, {"patch": patch}, settings)
    if out is None:
        return run()
    inputs = [dataset.fingerprint, hash_file(Path(model).expanduser()), patch and patch.fingerprint]
    with claim_file(Path(out), {"settings": settings.model_dump(mode="json"), "inputs": inputs}):
        report = run()
        if distributed.is_leader():
            write_text(Path(out), report.model_dump_json())
    return report


def scan(dataset: Dataset, model: MaskModel, settings: AlarmSettings) -> AlarmReport:
    threshold = _threshold(model, settings)
    found = zip(dataset.samples, detect_dataset(dataset, Alarm(model), threshold), strict=True)
    images = tuple(Scan(name=s.name, flags=_flags(boxes), pasted={}) for s, boxes in found)
    return AlarmReport(data=dataset.source, threshold=threshold, images=images)


def rehearse(
    dataset: Dataset, model: MaskModel, patches: Mapping[str, Patch], settings: AlarmSettings
) -> AlarmReport:
    """Clean and under each patch, with the very draws that an evaluation takes."""
    trial = _trial(dataset, Alarm(model), next(iter(patches.values())), settings)
    textures = {name: trial.textures(patch) for name, patch in patches.items()}
    threshold, share = _threshold(model, settings), distributed.shard(dataset.samples)
    samples = progress.track(prefetched(share), len(share), "Scanning")
    images = distributed.gather([_rehearsed(s, trial, textures, threshold) for s in samples])
    return AlarmReport(data=dataset.source, threshold=threshold, images=tuple(images))


def _threshold(model: MaskModel, settings: AlarmSettings) -> float:
    return model.card.threshold if settings.threshold is None else settings.threshold


def _trial(dataset: Dataset, detector: Alarm, patch: Patch, settings: AlarmSettings) -> Trial:
    made_for = (
        patch.origin.target if dataset.object_counts().get(patch.origin.target or "") else None
    )
    wanted = settings.target.partition("=")[0] if settings.target else made_for
    target = resolve_target(dataset, dataset.class_names, wanted)
    threat = settings.pasting.resolved_threat(patch.origin.plain_threat)
    if not any(len(find_sites(sample, target.label_id, threat)) for sample in dataset.samples):
        raise InputError(
            f"The test images of {dataset.source} hold no {target.name} with room for threat "
            f"{threat.name}. Use other images, or leave out --patch."
        )
    return Trial(detector, target, threat, settings.seed)


def _rehearsed(
    sample: Sample, trial: Trial, textures: Mapping[str, Sequence[Tensor]], threshold: float
) -> Scan:
    staging, pieces = trial.staging(sample), len(trial.threat.pieces)
    edits: list[Edit] = [partial(staged, staging, each) for each in (None, *textures.values())]
    clean, *patched = detect_edited(sample, trial.detector, edits, threshold)
    pasted = {
        name: Pasted(flags=_flags(found), caught=_caught(found, staging.placements, pieces, sample))
        for name, found in zip(textures, patched, strict=True)
    }
    return Scan(name=sample.name, flags=_flags(clean), pasted=pasted)


def _caught(found: Boxes, placed: Placements, pieces: int, sample: Sample) -> tuple[bool, ...]:
    """A flag is on a piece if either holds the other's center. One off the image is left out."""
    outlines = Boxes(torch.tensor(placed.corners).float(), torch.tensor(placed.pieces))
    centers = outlines.centers
    flagged = found.contains(centers).any(0) | outlines.contains(found.centers).any(1)
    size = torch.tensor([sample.image.width, sample.image.height])
    visible = ((centers >= 0) & (centers < size)).all(1)
    return tuple(flagged.view(-1, pieces).any(1)[visible.view(-1, pieces).any(1)].tolist())


def _flags(found: Boxes) -> tuple[Flag, ...]:
    rows = zip(
        found.xyxy.double().round(decimals=1).tolist(), found.confidence.tolist(), strict=True
    )
    return tuple(Flag(xyxy=xyxy, score=score) for xyxy, score in rows)
