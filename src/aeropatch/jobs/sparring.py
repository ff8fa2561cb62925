"""What any training against patches needs: its images, its lessons and its schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aeropatch.data import Dataset, Splits, evaluation_split, three_way_split, training_split
from aeropatch.detectors import Detector, Windowed, identify
from aeropatch.errors import InputError
from aeropatch.hardening.lessons import Lessons
from aeropatch.jobs.inputs import DataSource, open_data, subject_of, with_truth
from aeropatch.lanes import ONE_LANE, Lanes
from aeropatch.sample import Sample
from aeropatch.settings.hardening import SparringSettings
from aeropatch.target import Target
from aeropatch.training.loop import Outcome, Schedule
from aeropatch.training.validation import affordable

VALIDATION_THRIFT = 0.5
"""Validation only guards the run here, so it gets this share of what plain training gives it."""
SEEN_NOTE = (
    "The test images were kept out of this training. If the detector was fitted to them earlier, "
    "its figures are flattered: give --test images that it has never seen."
)


@dataclass(frozen=True, eq=False)
class Sparring:
    splits: Splits
    detector: Windowed
    settings: SparringSettings

    @property
    def target(self) -> Target:
        return subject_of(self.splits.train, self.detector, self.settings).target

    def describe(self) -> dict[str, object]:
        """JSON values that tell this run from any other."""
        return {
            "settings": self.settings.model_dump(mode="json", exclude={"fail_under"}),
            "threats": [audit.resolved_threat().fingerprint for audit in self.settings.audits()],
            "data": [part.fingerprint for part in self.splits],
            "detector": identify(self.detector).model_dump(mode="json"),
        }

    def schedule(self, default_rate: float) -> Schedule:
        settings = self.settings
        rate = settings.learning_rate or default_rate
        return Schedule(rate, settings.steps, settings.budget_seconds, settings.seed)

    def lessons(
        self, scratch: Path | None, teacher: Windowed | None = None, lanes: Lanes = ONE_LANE
    ) -> Lessons:
        settings, class_id = self.settings, self.target.detector_id
        return Lessons(
            self.renumbered(self.splits.train),
            self.detector,
            Target(self.target.name, class_id, class_id),
            [audit.resolved_threat() for audit in settings.audits()],
            crops=settings.crops,
            seed=settings.seed,
            scratch=scratch,
            teacher=teacher,
            lanes=lanes,
        )

    def watched(self) -> list[Sample]:
        """The validation images that the budget affords."""
        samples, full = self.renumbered(self.splits.val), self.schedule(1)
        if all(sample.labels.ignore.all() for sample in samples):
            raise InputError(
                f"The validation images of {self.splits.val.source} hold no labelled object. "
                "Pass labelled images with --val."
            )
        seconds = full.seconds and full.seconds * VALIDATION_THRIFT
        steps = full.steps and int(full.steps * VALIDATION_THRIFT)
        return affordable(samples, replace(full, seconds=seconds, steps=steps))

    def renumbered(self, dataset: Dataset) -> list[Sample]:
        """With the detector's class numbers, and without the classes that it lacks."""
        classes, target = self.detector.class_names, self.target
        own = classes[target.detector_id]
        swap = {own: target.name, target.name: own}
        names = tuple(swap.get(name, name) for name in dataset.class_names)
        samples = replace(dataset, class_names=names).aligned_to(classes).samples
        return [replace(s, labels=s.labels[s.labels.class_ids < len(classes)]) for s in samples]


def open_splits(
    sources: Sequence[DataSource | None], detector: Detector, settings: SparringSettings
) -> Splits:
    """From the data, and the val and test images if given. What is missing is held out."""
    data, val, test = (
        None if source is None else with_truth(open_data(source, settings), detector)
        for source in sources
    )
    assert data is not None
    if test is not None:
        return Splits(*training_split(data, val), evaluation_split(test))
    own = three_way_split(data)
    if not any(sample.split in ("val", "test") for sample in data.samples):
        own = own._replace(test=own.test.subset(own.test.samples, SEEN_NOTE))
    if val is None:
        return own
    drawn_val = [] if any(s.split == "val" for s in data.samples) else own.val.samples
    spare = {sample.name: replace(sample, split="train") for sample in drawn_val}
    train = own.train.subset({**spare, **{s.name: s for s in own.train.samples}}.values())
    return Splits(*training_split(train, val), own.test)


def protect_detector(source: object, out: Path) -> None:
    """Refuses an `out` that is the detector's file, lies in its folder, or is its other half."""
    if not isinstance(source, Path | str):
        return
    for path in {Path(source).expanduser(), Path(str(source).rpartition("+")[2])}:
        files = [path, path.with_suffix(".weights"), path.with_suffix(".cfg")] if path.name else []
        is_it = out.exists() and any(file.exists() and out.samefile(file) for file in files)
        if is_it or (path.is_dir() and out.parent.resolve() == path.resolve()):
            raise InputError(f"{out} would change the detector given. Use another --out.")


def require_finite(outcome: Outcome, schedule: Schedule, out: Path) -> None:
    if outcome.diverged:
        raise InputError(
            f"The loss stopped being finite at step {outcome.history.steps + 1}. {out} holds the "
            f"last good weights. Run again with a --learning-rate below {schedule.learning_rate:g}."
        )
