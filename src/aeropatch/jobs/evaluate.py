"""Measure a patch beside clean, grey and noise."""

from collections.abc import Mapping
from pathlib import Path

from aeropatch import distributed
from aeropatch.data import Dataset, evaluation_split
from aeropatch.detectors import Detector, identify
from aeropatch.evaluation.assemble import run_evaluation
from aeropatch.evaluation.measure import Trial
from aeropatch.inference import model_labelled
from aeropatch.jobs.inputs import DataSource, DetectorSource, open_data, open_detector, with_truth
from aeropatch.patch import Patch
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.storage import REPORT_FILE, RESULTS_FILE
from aeropatch.settings.evaluation import EvaluationSettings
from aeropatch.target import resolve_target
from aeropatch.threat import Threat
from aeropatch.workspace import claim_folder


def evaluate(
    data: DataSource,
    detector: DetectorSource,
    patch: Patch | Path | str,
    settings: EvaluationSettings | None = None,
    *,
    out: Path | str | None = None,
) -> Evaluation:
    """Measure an 8-bit patch, or any picture, on the dataset's test split if it has one.

    With `out`, results.json and report.html are written there.
    """
    settings = settings or EvaluationSettings()
    patch = patch if isinstance(patch, Patch) else Patch.load(patch)
    threat = settings.resolved_threat(patch.origin.plain_threat)
    dataset, model = open_data(data, settings), open_detector(detector, settings)
    test = evaluation_split(dataset)
    if out is None:
        return evaluate_patches(test, model, {"patch": patch}, threat, settings)
    run = {
        "settings": settings.model_dump(mode="json"),
        "threat": threat.fingerprint,
        "inputs": [test.fingerprint, identify(model).fingerprint, patch.fingerprint],
    }
    with claim_folder(Path(out), run, [RESULTS_FILE, REPORT_FILE]):
        evaluation = evaluate_patches(test, model, {"patch": patch}, threat, settings)
        publish(evaluation, Path(out))
    return evaluation


def evaluate_patches(
    test: Dataset,
    detector: Detector,
    patches: Mapping[str, Patch],
    threat: Threat,
    settings: EvaluationSettings,
) -> Evaluation:
    """`evaluate` on inputs that are already loaded, for several patches under the same draws."""
    wanted, test = settings.target, with_truth(test, detector)
    made_for = next(iter(patches.values())).origin.target
    if (
        wanted is None
        and made_for in detector.class_names
        and test.object_counts().get(made_for or "")
    ):
        wanted = made_for
    target = resolve_target(test, detector.class_names, wanted)
    if settings.truth == "detections" and test.labelled:
        test = model_labelled(test, detector)
        target = resolve_target(
            test, detector.class_names, detector.class_names[target.detector_id]
        )
    trial = Trial(detector, target, threat, settings.seed)
    return run_evaluation(
        test, trial, patches, settings.model_dump(mode="json", exclude={"threat"})
    )


def publish(evaluation: Evaluation, folder: Path) -> None:
    """Write results.json and report.html."""
    from aeropatch.reporting.evaluation import write_evaluation_report

    if distributed.is_leader():
        evaluation.save(folder / RESULTS_FILE)
        write_evaluation_report(evaluation, folder / REPORT_FILE)
