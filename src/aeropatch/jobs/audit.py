"""The main job: search for both goals, measure the patches, and give a verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from aeropatch import distributed
from aeropatch.data import Splits, three_way_split
from aeropatch.detectors import Detector, identify, require_gradients
from aeropatch.jobs.evaluate import evaluate_patches, publish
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
from aeropatch.results.storage import REPORT_FILE, RESULTS_FILE
from aeropatch.settings.evaluation import AuditSettings
from aeropatch.settings.search import Goal, SearchSettings
from aeropatch.workspace import claim_folder

GOALS: tuple[Goal, ...] = get_args(Goal)


def audit(
    data: DataSource,
    detector: DetectorSource = None,
    settings: AuditSettings | None = None,
    *,
    out: Path | str,
) -> Evaluation:
    """Audit a detector, writing the patches, results.json and report.html into `out`.

    The result's conditions are clean, grey, noise, patch-ap and patch-hide.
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
        "inputs": [dataset.fingerprint, identify(model).fingerprint],
        "patches": [patch.fingerprint for patch in given.values()],
    }
    outputs = [RESULTS_FILE, REPORT_FILE, *(f"patch-{goal}.png" for goal in GOALS)]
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
    patches = {}
    for goal in GOALS:
        name, search = f"patch-{goal}", SearchSettings(**shared, goal=goal)
        patches[name] = _searched(splits, detector, search, out / f"{name}.png", scratch)
    threat = settings.resolved_threat()
    return evaluate_patches(splits.test, detector, patches | dict(given), threat, settings)


def _searched(
    splits: Splits, detector: Detector, settings: SearchSettings, out: Path, scratch: Path
) -> Patch:
    subject = subject_of(splits.train, detector, settings)
    checkpoint = scratch / f"{out.stem}.pt"
    search_patch(splits.train, splits.val, [subject], settings, out, checkpoint)
    distributed.barrier()
    return Patch.load(out)


def _given_patches(settings: AuditSettings) -> dict[str, Patch]:
    threat = settings.resolved_threat()
    return {
        f"given {number} ({path.stem})": Patch.load(path).fitted_to(threat)
        for number, path in enumerate(settings.patch, start=1)
    }
