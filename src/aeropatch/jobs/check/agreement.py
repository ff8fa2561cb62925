"""The part of a check that runs a detector: recall, class names and alignment."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from aeropatch.boxes import Boxes
from aeropatch.data import Dataset, evaluation_split
from aeropatch.detectors import load_detector
from aeropatch.evaluation.cautions import LOW_RECALL
from aeropatch.inference import detect_dataset
from aeropatch.jobs.check import alignment
from aeropatch.jobs.check.census import by_split, spread
from aeropatch.jobs.check.findings import Agreement, ClassRecall
from aeropatch.jobs.detect import paired_classes
from aeropatch.jobs.inputs import DetectorSource, open_data
from aeropatch.metrics.matching import match
from aeropatch.metrics.precision import MATCH_IOU, OPERATING_SCORE
from aeropatch.sample import Sample
from aeropatch.settings.check import CheckSettings
from aeropatch.target import Target, resolve_target

MANY_UNLABELLED = 0.3
"""As a share of the detections."""
Found = Mapping[Sample, Boxes]


class Comparison(NamedTuple):
    agreement: Agreement
    clean_recall: float | None
    warnings: list[str]
    detections: dict[str, NDArray[np.float32]]
    """(N, 4, 2) corners, by image name."""


class _Score(NamedTuple):
    hits: int
    false_alarms: int
    objects: int

    @property
    def recall(self) -> float | None:
        return self.hits / self.objects if self.objects else None


def compare(dataset: Dataset, source: DetectorSource, settings: CheckSettings) -> Comparison:
    dataset = open_data(dataset, settings)
    detector = load_detector(source, settings.input_size)
    names = detector.class_names
    pairs = _pairs(dataset, names, settings.target)
    splits = {name: spread(part, settings.max_images) for name, part in by_split(dataset).items()}
    seen = dataset.subset(sample for part in splits.values() for sample in part)
    found = dict(zip(seen.samples, detect_dataset(seen, detector, OPERATING_SCORE), strict=True))
    recalls = {name: _score(part, found, pairs).recall for name, part in splits.items()}
    agreement = Agreement(
        images=len(seen),
        detections=Counter(names[i] for boxes in found.values() for i in boxes.labels.tolist()),
        classes=_classes(seen, found, pairs, names),
        target=pairs[0].name if len(pairs) == 1 else None,
        recall_by_split={name: recall for name, recall in recalls.items() if recall is not None},
        misaligned=tuple(sample.name for sample in alignment.misaligned(found, pairs)),
    )
    tested = _score(evaluation_split(seen).samples, found, pairs)
    warnings = [
        *_name_warnings(agreement.classes),
        *alignment.warnings(found, pairs),
        *_score_warnings(tested),
    ]
    corners = {sample.name: boxes.corners.numpy() for sample, boxes in found.items()}
    return Comparison(agreement, tested.recall, warnings, corners)


def _pairs(dataset: Dataset, detector_classes: Sequence[str], wanted: str | None) -> list[Target]:
    """The wanted class, or every class that the detector knows."""
    if wanted and any(dataset.object_counts().values()):
        return [resolve_target(dataset, detector_classes, wanted)]
    return paired_classes(dataset, detector_classes)


def _score(samples: Sequence[Sample], found: Found, pairs: Sequence[Target]) -> _Score:
    totals = np.zeros(3, dtype=np.int64)
    for sample, pair in ((sample, pair) for sample in samples for pair in pairs):
        truth, boxes = sample.labels.of_class(pair.label_id), found[sample]
        ranking = match(boxes[boxes.labels == pair.detector_id], truth.boxes, truth.crowd)
        totals += len(ranking.hits), len(ranking.false_alarms), ranking.objects
    return _Score(*totals.tolist())


def _classes(
    seen: Dataset, found: Found, pairs: Sequence[Target], detector_classes: Sequence[str]
) -> dict[str, ClassRecall]:
    votes = Counter(vote for sample, boxes in found.items() for vote in _votes(sample, boxes))
    paired = {pair.name: pair for pair in pairs}
    classes = {}
    for label_id, (name, objects) in enumerate(seen.object_counts().items()):
        pair = paired.get(name)
        cast = {theirs: count for (mine, theirs), count in votes.items() if mine == label_id}
        usual = max(cast, key=cast.__getitem__, default=None)
        classes[name] = ClassRecall(
            objects=objects,
            detector_class=detector_classes[pair.detector_id] if pair else None,
            recall=_score(seen.samples, found, [pair]).recall if pair else None,
            mostly_detected_as=None if usual is None else detector_classes[usual],
        )
    return {name: outcome for name, outcome in classes.items() if outcome.objects}


def _votes(sample: Sample, boxes: Boxes) -> Iterator[tuple[int, int]]:
    """For each detected object, its class in the labels and in its best detection."""
    truth = sample.labels[~sample.labels.crowd].boxes
    if len(boxes):
        for part in torch.arange(len(truth)).split(alignment.BOXES_AT_ONCE):
            covered, best = (truth[part].iou(boxes) >= MATCH_IOU).byte().max(1)
            votes = torch.stack([truth.labels[part], boxes.labels[best]], dim=1)[covered.bool()]
            yield from ((mine, theirs) for mine, theirs in votes.tolist())


def _name_warnings(classes: Mapping[str, ClassRecall]) -> Iterator[str]:
    if classes and not any(outcome.detector_class for outcome in classes.values()):
        ranked = sorted(classes.items(), key=lambda item: -item[1].objects)
        guesses = (f"{name}={c.mostly_detected_as}" for name, c in ranked if c.mostly_detected_as)
        yield (
            "No class name is shared by the labels and the detector. Pair two with "
            f'--target "{next(guesses, "LABELS=DETECTOR")}".'
        )
    for name, outcome in classes.items():
        usual = outcome.mostly_detected_as
        if outcome.detector_class and usual not in (None, outcome.detector_class):
            yield (
                f"Objects labelled {name} are mostly detected as {usual}. Check the order of the "
                f'class names, or use --target "{name}={usual}".'
            )


def _score_warnings(score: _Score) -> Iterator[str]:
    if score.recall is not None and score.recall < LOW_RECALL:
        yield (
            f"Clean recall is only {score.recall:.0%}, and a patch cannot hide what the detector "
            "already misses. Check --target, --input-size and --tile."
        )
    detections = score.hits + score.false_alarms
    if score.false_alarms > MANY_UNLABELLED * detections:
        yield (
            f"{score.false_alarms:,} of {detections:,} confident detections match no label. Labels "
            "may be missing or misplaced: look at the contact sheet (--out)."
        )
