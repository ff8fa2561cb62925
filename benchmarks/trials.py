"""Searches under the reference protocol, each saved as it finishes so that it runs only once."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

from aeropatch import Dataset, Patch, SearchSettings, load_dataset, load_detector
from aeropatch.data import three_way_split
from aeropatch.evaluation.measure import Trial, controls
from aeropatch.files import hash_file, hash_values, write_text
from aeropatch.hardware import default_device, describe
from aeropatch.jobs.inputs import subject_of
from aeropatch.jobs.optimize import search_patch
from aeropatch.metrics.figures import Figures
from aeropatch.results.evaluation import CLEAN, scoreboard
from aeropatch.schema import Record
from aeropatch.search.recipes import SEARCH_VERSION, Recipe

RESULTS = Path("benchmark-results")
METRIC = {"ap": "ap50", "hide": "hidden"}
"""What each goal is judged by."""


def shared(relative: str) -> Path:
    return Path(os.environ["AEROPATCH_DATA"]) / relative


class Scores(Record):
    figures: dict[str, Figures]
    hardware: str
    steps: int = 0
    """Kept for whoever reads the file."""


class Bench:
    """One detector on one dataset. Patches are scored always under the same draws.

    A `tuning` bench splits the training images three ways again, and so never sees the test images.
    """

    def __init__(self, data: str, detector: Path, tuning: bool = False):
        self.splits = three_way_split(load_dataset(shared(data)))
        if tuning:
            self.splits = three_way_split(self.splits.train)
        self.subject = subject_of(self.splits.train, load_detector(detector), SearchSettings())
        self.scored, split = self.splits.test, "tuning" if tuning else "test"
        setup = hash_values(hash_file(detector), describe(default_device()))[:8]
        self._folder = RESULTS / f"{Path(data).name}-{split}-{detector.stem}-{setup}"
        self._clean = {}

    def searched(self, settings: SearchSettings, recipe: Recipe | None = None, tag: str = ""):
        """The figures of one search. `tag` names a `recipe` that is not built in."""
        version = SEARCH_VERSION if settings.recipe == "search" else 0
        described = settings.model_dump(mode="json", exclude={"threat"})
        key = hash_values(described, settings.resolved_threat().fingerprint, tag, version)[:12]

        def find() -> dict[str, Patch]:
            train, val = self.splits.train, self.splits.val
            return {"patch": search_patch(train, val, [self.subject], settings, recipe=recipe)}

        return self.remembered(f"{settings.recipe}-{key}", settings, find).figures["patch"]

    def controls(self, settings: SearchSettings) -> dict[str, Figures]:
        threat = settings.resolved_threat()
        name = f"controls-{threat.fingerprint[:12]}"
        return self.remembered(name, settings, lambda: controls(threat, seed=0)).figures

    def remembered(self, name: str, settings: SearchSettings, find) -> Scores:
        """The scores of the patches that `find()` returns."""
        path = self._folder / f"{name}.json"
        if not path.exists():
            patches = find()
            for label, patch in patches.items():
                patch.save(self._folder / f"{name}-{label}.png")
            write_text(path, self._score(patches, settings).model_dump_json())
        return Scores.model_validate_json(path.read_bytes())

    def _score(self, patches: dict[str, Patch], settings: SearchSettings) -> Scores:
        threat, samples = settings.resolved_threat(), self.scored.samples
        trial = Trial(self.subject.detector, self.subject.target, threat, seed=0)
        camera = (threat.capture, threat.weather)
        outcomes = trial.measure(samples, patches, self._clean.get(camera))
        clean = self._clean[camera] = outcomes[CLEAN]
        images = [trial.describe(sample) for sample in samples]
        return Scores(
            figures={name: scoreboard(images, o, clean).figures for name, o in outcomes.items()},
            hardware=describe(default_device()),
            steps=max(patch.origin.steps for patch in patches.values()),
        )


@cache
def reference(tuning: bool = False) -> Bench:
    return Bench("data/rsod", shared("models/yolov5n-rsod.pt"), tuning)


def first_images(dataset: Dataset, count: int) -> Dataset:
    return replace(dataset, samples=dataset.samples[:count])
