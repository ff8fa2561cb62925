"""Fine-tune a detector against patches, then audit it beside the original."""

import logging
from functools import partial
from importlib.metadata import version
from pathlib import Path

from aeropatch import distributed, hardware
from aeropatch.detectors import Accelerable, Detector, Trainable, identify, load_detector
from aeropatch.detectors.tuned import save_tuned, with_tuned_weights
from aeropatch.errors import InputError
from aeropatch.files import write_text
from aeropatch.hardening.objective import Student
from aeropatch.jobs.audit import GOALS, audit_splits
from aeropatch.jobs.evaluate import publish
from aeropatch.jobs.inputs import DataSource, DetectorSource, subject_of
from aeropatch.jobs.sparring import Sparring, open_splits, protect_detector, require_finite
from aeropatch.lanes import is_reentrant, opened_lanes
from aeropatch.patch import Patch
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.hardening import Comparison, Hardening, Standing, Training, audit_folders
from aeropatch.results.storage import REPORT_FILE, RESULTS_FILE
from aeropatch.settings.evaluation import AuditSettings
from aeropatch.settings.hardening import HardenSettings, Method
from aeropatch.training.loop import fit
from aeropatch.training.start import default_learning_rate
from aeropatch.training.validation import mean_ap50
from aeropatch.workspace import claim_file, claim_folder

MAX_DEFAULT_RATE = 5e-4
"""Features must change, so it is near that of training from nothing. More costs clean accuracy."""
log = logging.getLogger(__name__)


def harden(
    data: DataSource,
    detector: DetectorSource = None,
    settings: HardenSettings | None = None,
    *,
    out: Path | str,
    val: DataSource | None = None,
    test: DataSource | None = None,
) -> Hardening:
    """Save the hardened model as `out`, and its report and audits in `report_folder(out)`.

    Val and test images that are neither given nor declared by the data are held out of it. After
    a kill, the same call resumes.
    """
    settings, out = settings or HardenSettings(), Path(out)
    protect_detector(detector, out)
    original = _trainable(load_detector(detector, settings.input_size))
    sparring = Sparring(open_splits((data, val, test), original, settings), original, settings)
    subject_of(sparring.splits.test, original, settings)
    run, folder = sparring.describe(), report_folder(out)
    audits = [name for index in range(len(settings.threat)) for name in audit_folders(index)]
    with (
        claim_file(out, run) as model_space,
        claim_folder(folder, run, [RESULTS_FILE, REPORT_FILE, *audits]) as report_space,
    ):
        training = _trained_once(sparring, settings.method, out, model_space.scratch)
        hardened = _reloaded(original, training, out)
        results = Hardening(
            original=identify(original),
            settings=settings.model_dump(mode="json"),
            training=training,
            comparisons=_comparisons(sparring, hardened, folder, report_space.scratch),
            all_classes_ap50=_all_classes_ap50(sparring, hardened),
            notes=sparring.splits.test.notes,
        )
        _publish(results, folder)
    return results


def report_folder(model: Path | str) -> Path:
    """Where the results of the hardening that made `model` lie: NAME-report, beside it."""
    return Path(model).with_name(f"{Path(model).stem}-report")


def fine_tune(
    sparring: Sparring, method: Method, out: Path, scratch: Path | None = None
) -> Training:
    """`harden` without its audits, on inputs that are already loaded and split."""
    detector, train = _trainable(sparring.detector), sparring.splits.train
    rate = default_learning_rate(detector.network, fine_tuning=False)
    schedule = sparring.schedule(min(rate, MAX_DEFAULT_RATE))
    watched, class_id = sparring.watched(), sparring.target.detector_id
    # Lessons may be made during a step only if their attacks run on a copy of the weights.
    with opened_lanes(is_reentrant(detector) and isinstance(detector, Accelerable)) as lanes:
        lessons = partial(sparring.lessons, scratch, lanes=lanes)
        student = Student(detector, lessons, watched, method, class_id)
        used: Method = "teacher" if student.distills else "labels"
        log.info("Hardening on %d images, with method %s.", len(train), used)
        checkpoint = scratch and scratch / "checkpoint"
        outcome = fit(detector.network, student.objective, schedule, checkpoint)
    history = outcome.history
    assert history.best is not None
    facts = {
        "method": used,
        "steps": history.steps,
        "kept_step": history.best.step,
        "seconds": history.seconds,
        "images": len(train),
        "hardware": hardware.describe(hardware.default_device()),
    }
    provenance = {"aeropatch": version("aeropatch"), "hardening": sparring.describe() | facts}
    hardened = detector.with_network(outcome.network)
    name = save_tuned(out, hardened, provenance) if distributed.is_leader() else ""
    training = Training.parse(facts | {"model": distributed.from_leader(name)}, out)
    require_finite(outcome, schedule, out)
    return training


def _trainable(detector: Detector) -> Trainable:
    if isinstance(detector, Trainable):
        return detector
    raise InputError(
        f"{identify(detector).name} cannot be trained. Give --detector the weights that it was "
        "made from, or wrap it in a --defense instead."
    )


def _trained_once(sparring: Sparring, method: Method, out: Path, scratch: Path) -> Training:
    """A run that was killed in its audits must go on with the very weights that they measured."""
    record = scratch / "training.json"
    saved = distributed.from_leader(record.exists() and out.exists() and record.read_bytes())
    if saved:
        return Training.model_validate_json(saved)
    training = fine_tune(sparring, method, out, scratch)
    if distributed.is_leader():
        write_text(record, training.model_dump_json())
    return training


def _reloaded(original: Trainable, training: Training, out: Path) -> Detector:
    """The audit measures the file, not what was in memory."""
    return load_detector(out) if training.model == str(out) else with_tuned_weights(original, out)


def _comparisons(
    sparring: Sparring, hardened: Detector, folder: Path, scratch: Path
) -> tuple[Comparison, ...]:
    def audited(model: Detector, audit: AuditSettings, name: str, **given: Patch) -> Standing:
        if distributed.from_leader((folder / name / REPORT_FILE).exists()):
            return Standing.of(Evaluation.load(folder / name))
        log.info("Auditing threat %s: %s.", audit.resolved_threat().name, name.partition("-")[0])
        evaluation = audit_splits(
            sparring.splits, model, audit, folder / name, scratch / name, given
        )
        publish(evaluation, folder / name)
        return Standing.of(evaluation)

    comparisons = []
    for index, audit in enumerate(sparring.settings.audits()):
        names = audit_folders(index)
        before = audited(sparring.detector, audit, names.before)
        old = {f"old-{g}": Patch.load(folder / names.before / f"patch-{g}.png") for g in GOALS}
        after = audited(hardened, audit, names.after, **old)
        threat = audit.resolved_threat().name
        comparisons.append(Comparison(threat=threat, before=before, after=after))
    return tuple(comparisons)


def _all_classes_ap50(sparring: Sparring, hardened: Detector) -> tuple[float, float] | None:
    samples = sparring.renumbered(sparring.splits.test)
    labels = (sample.labels for sample in samples)
    if len({class_id for one in labels for class_id in one.class_ids[~one.ignore].tolist()}) < 2:
        return None
    return mean_ap50(sparring.detector, samples), mean_ap50(hardened, samples)


def _publish(results: Hardening, folder: Path) -> None:
    from aeropatch.reporting.hardening import write_hardening_report

    if distributed.is_leader():
        results.save(folder / RESULTS_FILE)
        write_hardening_report(folder)
