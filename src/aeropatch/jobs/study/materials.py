"""What a study runs on. Everything is opened first, so that a typo costs seconds, not a night."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from aeropatch import distributed, progress
from aeropatch.data import Dataset, Splits, evaluation_split, three_way_split, training_split
from aeropatch.detectors import Detector, WhiteBox, identify
from aeropatch.errors import InputError
from aeropatch.files import hash_file, hash_values
from aeropatch.jobs.inputs import open_data, open_detector
from aeropatch.results.study import StudiedDetector
from aeropatch.settings.search import ThreatSettings
from aeropatch.settings.study import StudyDetector, StudySettings
from aeropatch.target import Target, resolve_target


@dataclass(frozen=True, eq=False)
class Entrant:
    """A detector, and its target among the training labels and among the test labels."""

    detector: Detector
    record: StudiedDetector
    searched: Target
    tested: Target


@dataclass(frozen=True, eq=False)
class Materials:
    settings: StudySettings
    train: Dataset
    val: Dataset
    test: Dataset
    entrants: dict[str, Entrant]

    @classmethod
    def open(cls, settings: StudySettings) -> Self:
        train, val, test = _splits(settings)
        named = settings.named_detectors.items()
        entrants = {
            name: _entrant(name, detector, settings, train, test)
            for name, detector in progress.track(named, len(named), "Opening detectors")
        }
        if len(targets := {entrant.tested.name for entrant in entrants.values()}) > 1:
            raise InputError(
                f"The detectors fit different classes ({', '.join(sorted(targets))}). "
                'Choose one with target = "NAME".'
            )
        return cls(settings, train, val, test, entrants)

    @property
    def white_boxes(self) -> list[str]:
        return [name for name, one in self.entrants.items() if isinstance(one.detector, WhiteBox)]

    @cached_property
    def search_fingerprint(self) -> str:
        """Of what every search reads. The order of the images counts: batches are drawn by it."""
        images = [[s.fingerprint for s in split.samples] for split in (self.train, self.val)]
        palette = self.settings.palette
        return hash_values(images, palette and hash_file(palette))

    @cached_property
    def image_keys(self) -> list[str]:
        return [sample.fingerprint for sample in self.test.samples]

    @cached_property
    def test_fingerprint(self) -> str:
        return hash_values(self.image_keys, [(s.name, s.scene) for s in self.test.samples])


def _splits(settings: StudySettings) -> Splits:
    opened = cache(lambda path: _labelled(open_data(path, settings)))
    held_out = opened(settings.val) if settings.val else None
    if settings.test:
        train, val = training_split(opened(settings.train), held_out)
        test = evaluation_split(opened(settings.test))
    else:
        train, val, test = three_way_split(opened(settings.train))
        train, val = training_split(train, val if held_out is None else held_out)
    return Splits(train, val, _thinned(test, settings.test_images))


def _labelled(dataset: Dataset) -> Dataset:
    if not dataset.labelled:
        raise InputError(
            f"{dataset.source} has no labels, and a study needs them so that every detector faces "
            "the same objects. `aeropatch detect` can make model-labelled ones."
        )
    return dataset


def _thinned(test: Dataset, count: int | None) -> Dataset:
    if count is None or count >= len(test):
        return test
    kept = np.linspace(0, len(test) - 1, count).round().astype(int)
    note = f"Only {count} evenly spaced test images of {len(test)} were measured."
    return test.subset((test.samples[index] for index in kept), note)


def _entrant(
    name: str, named: StudyDetector, settings: StudySettings, train: Dataset, test: Dataset
) -> Entrant:
    defense = settings.defense if named.defense is None else named.defense
    feeding = ThreatSettings(input_size=named.input_size or settings.input_size, defense=defense)
    try:
        detector = open_detector(named.path, feeding)
        wanted = named.target or settings.target
        searched, tested = (resolve_target(d, detector.class_names, wanted) for d in (train, test))
    except InputError as error:
        raise InputError(f"Detector {name}: {error}") from error
    if searched.detector_id != tested.detector_id:
        raise InputError(
            f"Detector {name} fits {searched.name} in {train.source} but {tested.name} in "
            f'{test.source}. Choose one with target = "NAME".'
        )
    record = StudiedDetector(
        name=name,
        # A plug-in may hold something that differs between processes, and keys must not.
        fingerprint=distributed.from_leader(identify(detector).fingerprint),
        family=named.family,
        defense=defense,
        classes=tuple(detector.class_names),
        target_id=tested.detector_id,
    )
    return Entrant(detector, record, searched, tested)
