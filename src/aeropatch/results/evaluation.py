"""The saved record of an evaluation. Every figure and picture in a report derives from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic import computed_field

from aeropatch.detectors.identity import Identity
from aeropatch.metrics.figures import Figures, Metric, Scoreboard, damage
from aeropatch.metrics.outcomes import Outcome, Values
from aeropatch.patch import Origin
from aeropatch.results.storage import Results
from aeropatch.schema import Record
from aeropatch.threat import Threat

CLEAN = "clean"
CONTROLS = ("grey", "noise")


class ImageRecord(Record):
    """Per-object arrays cover the image's counted objects of the target class."""

    name: str
    content_hash: str
    scene: str
    corners: Values
    """(n, 4, 2) pixels."""
    sizes_px: Values
    patched: tuple[bool, ...]


class PatchRecord(Record):
    picture: str
    """A PNG in base64, shrunk if it was very large."""
    fingerprint: str
    origin: Origin
    seen_images: int
    """How many of the evaluated images it was searched or chosen on."""
    controls: tuple[str, ...] = CONTROLS
    """The conditions with its shape."""


class Example(Record):
    """One object's surroundings under several conditions."""

    kind: Literal["worst", "typical"]
    patch: str
    image: int
    object: int
    region: tuple[int, int, int, int]
    """Left, top, width and height in the image."""
    pictures: dict[str, str]
    """A JPEG in base64 for each condition."""


class SweepPoint(Record):
    """The figures with one axis of the print-and-capture model set, and the others ideal."""

    axis: str
    level: float
    conditions: dict[str, Figures]


def scoreboard(
    images: Sequence[ImageRecord], outcomes: Sequence[Outcome], clean: Sequence[Outcome]
) -> Scoreboard:
    return Scoreboard(outcomes, clean, [i.scene for i in images], [i.patched for i in images])


class Evaluation(Results):
    kind: Literal["evaluation"] = "evaluation"
    data: str
    data_fingerprint: str
    detector: Identity
    detector_classes: tuple[str, ...]
    target: str
    target_id: int
    """The target's index in `detector_classes`."""
    truth: Literal["labels", "detections"]
    threat: Threat
    settings: dict[str, Any]
    hardware: str
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    patches: dict[str, PatchRecord]
    sweep: tuple[SweepPoint, ...] = ()
    images: tuple[ImageRecord, ...]
    outcomes: dict[str, tuple[Outcome, ...]]
    """For each condition, one for each image."""
    examples: tuple[Example, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def conditions(self) -> dict[str, Figures]:
        """The figures of clean, grey, noise and each patch."""
        return {name: board.figures for name, board in self.boards.items()}

    @cached_property
    def boards(self) -> dict[str, Scoreboard]:
        clean = self.outcomes[CLEAN]
        return {
            name: scoreboard(self.images, found, clean) for name, found in self.outcomes.items()
        }

    def worst(self, metric: Metric, among: Sequence[str] | None = None) -> str:
        """The most damaging of some conditions; by default of all patches and controls."""
        names = among or [name for name in self.outcomes if name != CLEAN]
        return max(names, key=lambda name: damage(metric, self.boards[name].value(metric)))
