"""Second opinions on a search that got nowhere: one without gradients, one with more area."""

from pathlib import Path

from aeropatch import distributed
from aeropatch.data import Dataset, Splits
from aeropatch.evaluation.measure import Trial, controls
from aeropatch.jobs.blind_search import blind_search
from aeropatch.jobs.inputs import Subject
from aeropatch.jobs.optimize import search_patch
from aeropatch.patch import Origin, Patch
from aeropatch.render.placement import patchable
from aeropatch.results.evaluation import CLEAN, CONTROLS, scoreboard
from aeropatch.results.masking import AreaProbe
from aeropatch.sample import Sample
from aeropatch.settings.search import DEFAULT_SECONDS, SearchSettings

EFFORT_SHARE = 0.5
"""Of one of the audit's searches, for each check."""
AREA_FACTOR = 4.0
MAX_AREA_SHARE = 4.0
PROBED_IMAGES = 24


def blind_patch(
    train: Dataset, subject: Subject, settings: SearchSettings, like: Origin, checkpoint: Path
) -> Patch:
    """A resumed audit finds the finished patch in `checkpoint`."""
    if not distributed.from_leader(checkpoint.exists()):
        samples = patchable(train.samples, subject.target.label_id, settings.resolved_threat())
        patch = blind_search(samples, subject, _briefer(settings), like)
        if distributed.is_leader():
            patch.save(checkpoint)
        distributed.barrier()
    return Patch.load(checkpoint)


def probe_area(
    splits: Splits, subject: Subject, settings: SearchSettings, checkpoint: Path
) -> AreaProbe | None:
    """None where larger pieces do not fit."""
    threat = settings.resolved_threat()
    if any((piece.area_share or 0) * AREA_FACTOR > MAX_AREA_SHARE for piece in threat.pieces):
        return None
    larger = threat.resized(AREA_FACTOR)
    watched = patchable(splits.val.samples, subject.target.label_id, larger)[:PROBED_IMAGES]
    if not watched or not patchable(splits.train.samples, subject.target.label_id, larger):
        return None
    search = _briefer(settings).replace(threat=larger, goal="hide")
    patch = search_patch(splits.train, splits.val, [subject], search, checkpoint=checkpoint)
    aorr = _reductions(
        Trial(subject.detector, subject.target, larger, settings.seed), watched, patch
    )
    return AreaProbe(AREA_FACTOR, aorr["patch"], max(aorr[name] for name in CONTROLS))


def _reductions(trial: Trial, samples: list[Sample], patch: Patch) -> dict[str, float]:
    conditions = {"patch": patch, **controls(trial.threat, trial.seed, like=patch)}
    outcomes = trial.measure(samples, conditions)
    images = [trial.describe(sample) for sample in samples]
    return {
        name: scoreboard(images, outcomes[name], outcomes[CLEAN]).value("aorr")
        for name in conditions
    }


def _briefer(settings: SearchSettings) -> SearchSettings:
    if settings.steps:
        return settings.replace(steps=max(int(settings.steps * EFFORT_SHARE), 1))
    return settings.replace(seconds=(settings.seconds or DEFAULT_SECONDS) * EFFORT_SHARE)
