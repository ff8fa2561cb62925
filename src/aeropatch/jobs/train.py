"""Fit a detector to a dataset."""

import logging
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from aeropatch import distributed, hardware
from aeropatch.data import Dataset, load_dataset, training_split
from aeropatch.detectors import Detector, Trainable, identify, load_detector
from aeropatch.detectors.architectures import architecture_of
from aeropatch.detectors.tuned import save_tuned
from aeropatch.errors import InputError
from aeropatch.settings.training import TrainingSettings
from aeropatch.training import start
from aeropatch.training.crops import MIN_MOSAIC_PX, CropBatches, fitting_crop_px
from aeropatch.training.loop import Outcome, Schedule, fit
from aeropatch.training.state import History
from aeropatch.training.supervised import supervised
from aeropatch.training.validation import affordable
from aeropatch.workspace import claim_file

MIN_FOREIGN_CROPS = 8
"""Two mosaics, as SSDlite's BatchNorm would otherwise see a single value."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    detector: Trainable
    path: Path
    saved_as: str
    """What `--detector` takes: the path, after `module:factory+` if your own code builds it."""
    ap50: float
    """On the validation images, averaged over classes. They chose the weights: it is no test."""
    history: History


def train(
    data: Dataset | Path | str,
    settings: TrainingSettings | None = None,
    *,
    out: Path | str,
    val: Dataset | Path | str | None = None,
    init: Detector | Path | str | None = None,
) -> Trained:
    """Train on the data's train split, and save the weights that validate best as `out`.

    `init` gives weights to fine-tune. After a kill, the same call resumes.
    """
    settings, out = settings or TrainingSettings(), Path(out)
    fitted, chosen = _splits(data, val)
    given = None if init is None else load_detector(init, settings.input_size)
    detector = (
        start.new_detector(fitted.class_names, settings)
        if given is None
        else start.fitted_to(given, fitted, settings)
    )
    fitted, chosen = (part.aligned_to(detector.class_names) for part in (fitted, chosen))
    rate = start.default_learning_rate(detector.network, fine_tuning=init is not None)
    schedule = Schedule(
        learning_rate=settings.learning_rate or rate,
        steps=settings.steps,
        seconds=settings.budget_seconds,
        seed=settings.seed,
        score_start=detector is given,
    )
    run = {
        "architecture": architecture_of(detector.network),
        "settings": settings.model_dump(mode="json"),
        "learning_rate": schedule.learning_rate,
        "train_fingerprint": fitted.fingerprint,
        "val_fingerprint": chosen.fingerprint,
        "init": None if given is None else identify(given).model_dump(mode="json"),
    }
    with claim_file(out, run) as workspace:
        watched = affordable(chosen.samples, schedule)
        objective = supervised(detector, _batches(fitted, detector, settings), watched)
        outcome = fit(detector.network, objective, schedule, workspace.scratch / "checkpoint")
        detector = detector.with_network(outcome.network)
        provenance = run | _record(len(fitted), len(watched), outcome)
        saved_as = save_tuned(out, detector, provenance) if distributed.is_leader() else ""
        saved_as = distributed.from_leader(saved_as)
    return Trained(detector, out, saved_as, _checked_score(outcome, schedule, out), outcome.history)


def _splits(
    data: Dataset | Path | str, val: Dataset | Path | str | None
) -> tuple[Dataset, Dataset]:
    fitted, chosen = training_split(_loaded(data), None if val is None else _loaded(val))
    for note in dict.fromkeys((*fitted.notes, *chosen.notes)):
        log.info("%s", note)
    for part, role, fix in (
        (fitted, "training", "Check the label files with `aeropatch check`."),
        (chosen, "validation", "Pass labelled images with --val."),
    ):
        if not any((~sample.labels.ignore).any() for sample in part.samples):
            raise InputError(f"The {role} images of {part.source} hold no labelled object. {fix}")
    return fitted, chosen


def _loaded(data: Dataset | Path | str) -> Dataset:
    return data if isinstance(data, Dataset) else load_dataset(Path(data))


def _batches(data: Dataset, detector: Trainable, settings: TrainingSettings) -> CropBatches:
    crops, crop_px = settings.crops, settings.crop_px
    if start.is_foreign(detector.network):
        crops = max(crops, MIN_FOREIGN_CROPS)
        crop_px = crop_px or max(
            fitting_crop_px(data.samples, detector.input_scale), MIN_MOSAIC_PX // 2
        )
    batches = CropBatches(
        data.samples,
        detector.input_scale,
        crops=crops,
        crop_px=crop_px,
        seed=settings.seed,
        device=hardware.default_device(),
    )
    name = architecture_of(detector.network) or "the given weights"
    log.info("Training %s on %d images, in crops of %d px.", name, len(data), batches.crop_px)
    return batches


def _record(train_images: int, val_images: int, outcome: Outcome) -> dict[str, object]:
    return {
        "aeropatch": version("aeropatch"),
        "hardware": hardware.describe(hardware.default_device()),
        "processes": distributed.world_size(),
        "train_images": train_images,
        "val_images": val_images,
        "history": outcome.history.model_dump(mode="json"),
    }


def _checked_score(outcome: Outcome, schedule: Schedule, out: Path) -> float:
    best = outcome.history.best
    assert best is not None
    if outcome.diverged:
        raise InputError(
            f"The loss stopped being finite at step {outcome.history.steps + 1}. {out} holds the "
            f"best weights before that (validation ap50 {best.score:.3f}). Train again with a "
            f"--learning-rate below {schedule.learning_rate:g}."
        )
    if best.step == 0:
        log.warning("Training never beat the starting weights, so %s holds those.", out)
    return best.score
