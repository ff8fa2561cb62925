"""Make the weights of the built-in detector.

    AEROPATCH_DATA=FOLDER python scripts/train_builtin.py

It learns from generated scenes and from the train splits of FOLDER/data/gdit and FOLDER/data/cars,
and is chosen on other generated scenes and their val splits. Their test splits are never read.
"""

import argparse
import logging
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from aeropatch.data import Dataset, load_dataset, training_split
from aeropatch.detectors.builtin import BUILTIN_WEIGHTS
from aeropatch.detectors.saved import read_card, save_model
from aeropatch.jobs.train import train
from aeropatch.scenes import CLASS_NAMES, generate_scenes
from aeropatch.settings.training import TrainingSettings

CREDITS = [
    "GDIT Aerial Airport (public domain)",
    "KIT AIS Data Set (CC BY 3.0)",
    "Yauhen Kharuzhy and the Minsk OpenStreetMap community (CC BY-SA)",
]
# Far from the small seeds of the demo and the tests, which therefore see new scenes.
TRAIN_SEED, VAL_SEED = 1_000_001, 1_000_002


def real_splits(folder: Path, class_name: str) -> tuple[Dataset, Dataset]:
    """Train and val images. The first class becomes `class_name`; any other is ignored."""
    dataset = load_dataset(folder)
    samples = []
    for sample in dataset.samples:
        other = sample.labels.class_ids != 0
        class_ids = np.where(other, -1, CLASS_NAMES.index(class_name))
        labels = replace(sample.labels, class_ids=class_ids, ignore=sample.labels.ignore | other)
        samples.append(replace(sample, labels=labels))
    return training_split(Dataset(tuple(samples), CLASS_NAMES, dataset.source))


def joined(*parts: Dataset) -> Dataset:
    samples = (replace(sample, split=None) for part in parts for sample in part.samples)
    return Dataset(tuple(samples), CLASS_NAMES, "the built-in detector's data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--out", type=Path, default=BUILTIN_WEIGHTS)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    data = Path(os.environ["AEROPATCH_DATA"]) / "data"
    gdit, cars = real_splits(data / "gdit", "aircraft"), real_splits(data / "cars", "car")
    fitted = joined(generate_scenes(220, TRAIN_SEED), gdit[0], cars[0])
    chosen = joined(generate_scenes(24, VAL_SEED), gdit[1], cars[1])
    settings = TrainingSettings(arch="builtin", steps=arguments.steps, crop_px=128)
    with tempfile.TemporaryDirectory() as folder:
        trained = train(fitted, settings, val=chosen, out=Path(folder) / "model")
        provenance = read_card(trained.path).provenance | {"credits": CREDITS}
    save_model(arguments.out, trained.detector, provenance)


if __name__ == "__main__":
    main()
