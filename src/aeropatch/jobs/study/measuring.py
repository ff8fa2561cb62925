"""Measures readings on the one evaluation path, and digests each into what a study keeps."""

from collections.abc import Mapping, Sequence

import numpy as np

from aeropatch.data import Dataset
from aeropatch.evaluation.cautions import of_pieces
from aeropatch.evaluation.examples import Album, take_examples
from aeropatch.jobs.study.cache import Cache
from aeropatch.jobs.study.readings import Reading
from aeropatch.metrics.outcomes import Matches, Outcome
from aeropatch.results.evaluation import CLEAN, Example, ImageRecord, scoreboard
from aeropatch.results.study import METRICS, Case, Measurement

SMALL_ALBUM = Album(worst_cases=1, typical_quantiles=(0.5,), picture_px=128, jpeg_quality=70)
"""A study has hundreds of cells, and one file holds the examples of them all."""
_NO_MATCHES = Matches(hits=np.zeros(0, np.float32), false_alarms=np.zeros(0, np.float32), objects=0)
Outcomes = dict[str, Outcome]


def measure(readings: Sequence[Reading], test: Dataset, cache: Cache) -> None:
    """Readings of one trial, or one clean reading. Each image is decoded once for them all."""
    first, image_keys = readings[0], [sample.fingerprint for sample in test.samples]
    known = {reading: cache.outcomes(reading.pass_key) for reading in readings}
    clean = _completed_clean(first.clean or first, test, cache)
    lacking: dict[tuple[int, ...], list[Reading]] = {}
    for reading in filter(lambda reading: reading.patch, readings):
        absent = tuple(i for i, key in enumerate(image_keys) if key not in known[reading])
        lacking.setdefault(absent, []).append(reading)
    for absent, together in lacking.items():
        patches = {reading.key: reading.patch for reading in together if reading.patch}
        samples = [test.samples[index] for index in absent]
        found = first.trial.measure(samples, patches, [clean[index] for index in absent])
        for reading in together if absent else ():
            known[reading] |= zip((image_keys[i] for i in absent), found[reading.key], strict=True)
            cache.save_outcomes(reading.pass_key, known[reading])
    images = [first.trial.describe(sample) for sample in test.samples]
    for reading in readings:
        outcomes = [known[reading][key] for key in image_keys] if reading.patch else clean
        cache.save_measurement(reading.key, _digest(reading, test, images, outcomes, clean))


def _completed_clean(reading: Reading, test: Dataset, cache: Cache) -> list[Outcome]:
    known = cache.outcomes(reading.pass_key)
    if absent := [sample for sample in test.samples if sample.fingerprint not in known]:
        found = reading.trial.measure(absent, {})[CLEAN]
        known |= zip((sample.fingerprint for sample in absent), found, strict=True)
        cache.save_outcomes(reading.pass_key, known)
    return [known[sample.fingerprint] for sample in test.samples]


def _digest(
    reading: Reading,
    test: Dataset,
    images: Sequence[ImageRecord],
    outcomes: Sequence[Outcome],
    clean: Sequence[Outcome],
) -> Measurement:
    board, name, trial = scoreboard(images, outcomes, clean), reading.condition, reading.trial
    examples = []
    if reading.patch:
        shown = {name: reading.patch}
        examples = take_examples(trial, test.samples, images, board, name, shown, SMALL_ALBUM)
    several_scenes = len({image.scene for image in images}) > 1
    return Measurement(
        figures=board.figures,
        resamples={m: board.resampled(m) if several_scenes else np.zeros(0) for m in METRICS},
        precisions={
            "ap50": board.curve.precisions(),
            "ap50_vs_clean": board.clean_curve.precisions(),
        },
        cases=tuple(
            _case(one, images[one.image], {CLEAN: clean[one.image], name: outcomes[one.image]})
            for one in examples
        ),
        warnings=tuple(of_pieces(images, trial, test.samples)) if name == "grey" else (),
    )


def _case(example: Example, image: ImageRecord, outcomes: Mapping[str, Outcome]) -> Case:
    left, top, width, height = example.region

    def in_view(corners: np.ndarray) -> np.ndarray:
        reaches = (corners.max(1) > (left, top)) & (corners.min(1) < (left + width, top + height))
        return np.flatnonzero(reaches.all(1))

    others = in_view(image.corners)
    objects = np.r_[example.object, others[others != example.object]]

    def cropped(outcome: Outcome) -> Outcome:
        boxes = outcome.boxes.reshape(-1, 10)
        scores = ("score", "centered_score", "other_class_score")
        return outcome.replace(
            against_labels=_NO_MATCHES,
            against_clean=_NO_MATCHES,
            boxes=_coarse(boxes[in_view(boxes[:, :8].reshape(-1, 4, 2))]),
            **{key: getattr(outcome, key)[objects[:1]] for key in scores},
        )

    return Case(
        example=example.replace(object=0),
        image=image.replace(corners=_coarse(image.corners[objects]), sizes_px=[], patched=()),
        outcomes={name: cropped(outcome) for name, outcome in outcomes.items()},
    )


def _coarse(values: np.ndarray) -> np.ndarray:
    """Quarters of a pixel are exact in float32, so they are short in JSON. Scores stay whole."""
    return np.where(np.abs(values) > 1, np.round(values * 4) / 4, values)
