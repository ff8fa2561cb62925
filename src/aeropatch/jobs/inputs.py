"""Turns what a user names into what a job runs on."""

from dataclasses import dataclass, replace
from pathlib import Path

from aeropatch.data import Dataset, load_dataset
from aeropatch.detectors import Detector, load_detector
from aeropatch.inference import model_labelled
from aeropatch.settings.inputs import InputSettings
from aeropatch.settings.search import ThreatSettings
from aeropatch.target import Target, resolve_target

DataSource = Dataset | Path | str
DetectorSource = Detector | Path | str | None


@dataclass(frozen=True, eq=False)
class Subject:
    """A detector and the class on which it is tested."""

    detector: Detector
    target: Target


def open_data(data: DataSource, settings: InputSettings) -> Dataset:
    dataset = load_dataset(data, settings.gsd)
    if settings.tile is None:
        return dataset
    return replace(
        dataset, samples=tuple(replace(s, tile_px=settings.tile) for s in dataset.samples)
    )


def open_detector(detector: DetectorSource, settings: ThreatSettings) -> Detector:
    loaded = load_detector(detector, settings.input_size)
    if not settings.defense:
        return loaded
    from aeropatch.defenses import defend

    return defend(loaded, settings.defense)


def with_truth(dataset: Dataset, detector: Detector) -> Dataset:
    """An unlabelled dataset takes the detector's clean detections as its labels."""
    if dataset.labelled or any(len(sample.labels) for sample in dataset.samples):
        return dataset
    return model_labelled(dataset, detector)


def subject_of(dataset: Dataset, detector: Detector, settings: InputSettings) -> Subject:
    return Subject(detector, resolve_target(dataset, detector.class_names, settings.target))
