"""Train the segmenter behind the mask defense and the patch alarm, then test the alarm."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn

from aeropatch import distributed, hardware
from aeropatch.defenses import Mask, defend
from aeropatch.defenses.defended import DefendedWindowed
from aeropatch.defenses.saved import MaskModel, new_segmenter
from aeropatch.defenses.segmenter import segmentation_loss
from aeropatch.detectors import Windowed, identify, load_detector, require_gradients
from aeropatch.errors import InputError
from aeropatch.hardening.lessons import Lessons
from aeropatch.hardening.opponent import fastest
from aeropatch.jobs.alarm import rehearse
from aeropatch.jobs.inputs import DataSource, DetectorSource, subject_of
from aeropatch.jobs.mask_calibration import calibrated
from aeropatch.jobs.optimize import search_patch
from aeropatch.jobs.sparring import Sparring, open_splits, protect_detector, require_finite
from aeropatch.results.alarm import AlarmReport
from aeropatch.settings.defenses import AlarmSettings, MaskSettings
from aeropatch.settings.evaluation import AuditSettings
from aeropatch.settings.search import SearchSettings
from aeropatch.training.loop import Objective, fit
from aeropatch.training.state import History
from aeropatch.workspace import claim_file

LEARNING_RATE = 0.01
STEPS_PER_PHASE = 100
"""The pool attacks the bare detector and the masked one by turns, so both kinds are learned."""


@dataclass(frozen=True)
class TrainedMask:
    path: Path
    history: History
    threshold: float
    tests: dict[str, AlarmReport]
    """By threat: the alarm on test images, under fresh patches searched without and with it."""


def train_mask(
    data: DataSource,
    detector: DetectorSource = None,
    settings: MaskSettings | None = None,
    *,
    out: Path | str,
    val: DataSource | None = None,
    test: DataSource | None = None,
) -> TrainedMask:
    """Learn to mark the patches that are searched for `detector`. After a kill, it resumes."""
    settings, out = settings or MaskSettings(), Path(out)
    protect_detector(detector, out)
    victim = _windowed(detector, settings)
    sparring = Sparring(open_splits([data, val, test], victim, settings), victim, settings)
    with claim_file(out, sparring.describe()) as workspace:
        schedule, scratch = sparring.schedule(LEARNING_RATE), workspace.scratch
        objective = _objective(sparring.lessons(scratch), fastest(victim))
        outcome = fit(new_segmenter(settings.seed), objective, schedule, scratch / "checkpoint")
        provenance = _provenance(sparring, outcome.history)
        model = calibrated(outcome.network, sparring, settings.false_alarm_share, provenance)
        if distributed.is_leader():
            model.save(out)
        require_finite(outcome, schedule, out)
        tests = {
            audit.resolved_threat().name: _tested(model, sparring, audit, scratch / f"test-{index}")
            for index, audit in enumerate(settings.audits())
        }
    return TrainedMask(out, outcome.history, model.card.threshold, tests)


def _windowed(source: DetectorSource, settings: MaskSettings) -> Windowed:
    detector = require_gradients(load_detector(source, settings.input_size))
    if not isinstance(detector, Windowed):
        raise InputError(
            f"{identify(detector).name} cannot look at windows, which training needs. Give it "
            "`input_scale` and `window_candidates`, or use a stand-in made with `aeropatch train`."
        )
    return detector


def _objective(lessons: Lessons, detector: Windowed) -> Objective[int]:
    def learner(network: nn.Module, step: int) -> Windowed:
        is_masked = step // STEPS_PER_PHASE % 2
        return DefendedWindowed(detector, [Mask(network)]) if is_masked else detector

    def loss(network: nn.Module, step: int) -> Tensor:
        lesson = lessons.prepare(step, partial(learner, network, step))
        with torch.autocast(lesson.patched.device.type, enabled=False):
            coverage = lesson.coverage()
        return segmentation_loss(network(lesson.patched), coverage)

    # A score on fixed patches would favor weights that the pool has since learned to evade. With
    # equal scores, the loop keeps the last.
    return Objective(batches=lambda step: step, loss=loss, score=lambda network: 0.0)


def _provenance(sparring: Sparring, history: History) -> dict[str, object]:
    return sparring.describe() | {
        "aeropatch": version("aeropatch"),
        "hardware": hardware.describe(hardware.default_device()),
        "steps": history.steps,
        "seconds": history.seconds,
    }


def _tested(model: MaskModel, sparring: Sparring, audit: AuditSettings, stem: Path) -> AlarmReport:
    train, val, test = sparring.splits
    search = SearchSettings(**{k: v for k, v in audit if k in SearchSettings.model_fields})
    bare, mask = sparring.detector, Mask(model.segmenter, model.card.paint)
    patches = {}
    for name, victim in {"unaware": bare, "adaptive": defend(bare, mask)}.items():
        subject, checkpoint = subject_of(train, victim, search), Path(f"{stem}-{name}.pt")
        patches[name] = search_patch(train, val, [subject], search, checkpoint=checkpoint)
    pasting = AlarmSettings(**{k: v for k, v in audit if k in AlarmSettings.model_fields})
    return rehearse(test, model, patches, pasting)
