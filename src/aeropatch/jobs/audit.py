"""The main job: search for both goals, measure the patches, and give a verdict."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from aeropatch import distributed
from aeropatch.data import Splits, three_way_split
from aeropatch.defenses import Defended
from aeropatch.detectors import Detector, identify, require_gradients
from aeropatch.files import hash_file
from aeropatch.jobs.evaluate import evaluate_patches, publish
from aeropatch.jobs.gradient_checks import blind_patch, probe_area
from aeropatch.jobs.inputs import (
    DataSource,
    DetectorSource,
    open_data,
    open_detector,
    subject_of,
    with_truth,
)
from aeropatch.jobs.optimize import search_patch
from aeropatch.patch import Patch
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.masking import has_stalled, with_masking_signs
from aeropatch.results.storage import REPORT_FILE, RESULTS_FILE
from aeropatch.settings.evaluation import AuditSettings
from aeropatch.settings.search import Goal, SearchSettings
from aeropatch.workspace import claim_folder

GOALS: tuple[Goal, ...] = get_args(Goal)
DIRECT = tuple(f"patch-{goal}" for goal in GOALS)
TRANSFERRED = tuple(f"transferred-{goal}" for goal in GOALS)
BLIND = "patch-blind"
PATCH_FILES = tuple(f"{name}.png" for name in (*DIRECT, *TRANSFERRED, BLIND))
"""Every picture that `audit_splits` may write."""
log = logging.getLogger(__name__)


def audit(
    data: DataSource,
    detector: DetectorSource = None,
    settings: AuditSettings | None = None,
    *,
    out: Path | str,
) -> Evaluation:
    """Audit a detector, writing the patches, results.json and report.html into `out`.

    The result's conditions are clean, grey, noise, patch-ap and patch-hide. A defended detector
    also faces transferred-ap and transferred-hide, searched without its defenses, and patch-blind,
    searched without gradients. Any detector faces that last one if the searches get nowhere.
    """
    settings, out = settings or AuditSettings(), Path(out)
    threat, dataset = settings.resolved_threat(), open_data(data, settings)
    model = require_gradients(open_detector(detector, settings))
    splits = three_way_split(with_truth(dataset, model))
    subject_of(splits.test, model, settings)
    given = _given_patches(settings)
    run = {
        "settings": settings.model_dump(mode="json", exclude={"fail_under"}),
        "threat": threat.fingerprint,
        "palette": settings.palette and hash_file(settings.palette),
        "inputs": [dataset.fingerprint, identify(model).fingerprint],
        "patches": [patch.fingerprint for patch in given.values()],
    }
    outputs = [RESULTS_FILE, REPORT_FILE, *PATCH_FILES]
    with claim_folder(out, run, outputs) as workspace:
        evaluation = audit_splits(splits, model, settings, out, workspace.scratch, given)
        publish(evaluation, out)
    return evaluation


def audit_splits(
    splits: Splits,
    detector: Detector,
    settings: AuditSettings,
    out: Path,
    scratch: Path,
    given: Mapping[str, Patch],
) -> Evaluation:
    """`audit` on loaded inputs. `given` patches are measured beside the fresh ones."""
    shared = {key: value for key, value in settings if key in SearchSettings.model_fields}
    search = SearchSettings(**shared)
    patches = _searched(splits, detector, search, DIRECT, out, scratch)
    direct = [patch.origin for patch in patches.values()]
    if isinstance(detector, Defended):
        log.info("Searching again without the defense, for patches that may transfer.")
        bare = search.replace(defense=())
        patches |= _searched(splits, detector.undefended, bare, TRANSFERRED, out, scratch)
    subject, stalled = subject_of(splits.train, detector, settings), has_stalled(direct)
    if stalled or isinstance(detector, Defended):
        patches[BLIND] = blind_patch(
            splits.train, subject, search, direct[0], scratch / "blind.png"
        )
        if distributed.is_leader():
            patches[BLIND].save(out / f"{BLIND}.png")
    probe = probe_area(splits, subject, search, scratch / "larger.pt") if stalled else None
    threat = settings.resolved_threat()
    evaluation = evaluate_patches(splits.test, detector, patches | dict(given), threat, settings)
    return with_masking_signs(evaluation, DIRECT, probe)


def _searched(
    splits: Splits,
    detector: Detector,
    settings: SearchSettings,
    names: Sequence[str],
    out: Path,
    scratch: Path,
) -> dict[str, Patch]:
    """A patch for each goal, as it was saved."""
    subjects = [subject_of(splits.train, detector, settings)]
    for name, goal in zip(names, GOALS, strict=True):
        files = out / f"{name}.png", scratch / f"{name}.pt"
        search_patch(splits.train, splits.val, subjects, settings.replace(goal=goal), *files)
    distributed.barrier()
    return {name: Patch.load(out / f"{name}.png") for name in names}


def _given_patches(settings: AuditSettings) -> dict[str, Patch]:
    threat = settings.resolved_threat()
    return {
        f"given {number} ({path.stem})": Patch.load(path).fitted_to(threat)
        for number, path in enumerate(settings.patch, start=1)
    }
