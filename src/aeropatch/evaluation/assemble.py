"""Measures patches beside their controls and gathers everything into an `Evaluation`."""

from collections.abc import Mapping
from typing import Any

from aeropatch.data import Dataset
from aeropatch.detectors import identify
from aeropatch.errors import InputError
from aeropatch.evaluation.cautions import cautions
from aeropatch.evaluation.examples import take_examples
from aeropatch.evaluation.measure import Trial, controls
from aeropatch.evaluation.sweep import sweep
from aeropatch.hardware import default_device, describe
from aeropatch.patch import Patch
from aeropatch.results.evaluation import CONTROLS, Evaluation, PatchRecord

SAVED_PICTURE_PX = 400


def run_evaluation(
    dataset: Dataset, trial: Trial, patches: Mapping[str, Patch], settings: dict[str, Any]
) -> Evaluation:
    samples = dataset.samples
    images = tuple(trial.describe(sample) for sample in samples)
    if not any(image.patched for image in images):
        raise InputError(f"The test images of {dataset.source} hold no {trial.target.name}.")
    plain, controls_of = _controls(trial, patches)
    conditions = {**plain, **patches}
    hashes = [image.content_hash for image in images]
    evaluation = Evaluation(
        data=dataset.source,
        data_fingerprint=dataset.fingerprint,
        detector=identify(trial.detector),
        detector_classes=tuple(trial.detector.class_names),
        target=trial.target.name,
        target_id=trial.target.detector_id,
        truth="labels" if dataset.labelled else "detections",
        threat=trial.threat,
        settings=settings,
        hardware=describe(default_device()),
        notes=dataset.notes,
        patches={
            name: PatchRecord(
                picture=patch.thumbnail(SAVED_PICTURE_PX),
                fingerprint=patch.fingerprint,
                origin=patch.origin.replace(seen_images=()),
                seen_images=patch.origin.count_seen(hashes),
                controls=controls_of[name],
            )
            for name, patch in patches.items()
        },
        images=images,
        outcomes=trial.measure(samples, conditions),
    )
    examples, greys = [], {names[0]: plain[names[0]] for names in controls_of.values()}
    for name, patch in patches.items():
        shown = {controls_of[name][0]: greys[controls_of[name][0]], name: patch}
        examples += take_examples(trial, samples, images, evaluation.boards[name], name, shown)
    return evaluation.replace(
        examples=examples,
        warnings=cautions(evaluation, trial, samples),
        sweep=sweep(trial, samples, {**greys, **patches}) if trial.threat.capture else (),
    )


def _controls(
    trial: Trial, patches: Mapping[str, Patch]
) -> tuple[dict[str, Patch], dict[str, tuple[str, ...]]]:
    """Controls for each different outline among the patches, and each patch's controls' names."""
    plain: dict[str, Patch] = {}
    by_outline: dict[str, tuple[str, ...]] = {}
    controls_of = {}
    for name, patch in patches.items():
        own = controls(trial.threat, trial.seed, like=patch)
        outline = own["grey"].fingerprint
        if outline not in by_outline:
            names = tuple(f"{control} as {name}" for control in CONTROLS) if plain else CONTROLS
            by_outline[outline] = names
            plain.update(zip(names, own.values(), strict=True))
        controls_of[name] = by_outline[outline]
    return plain, controls_of
