"""What `field` saves: every object's score in every frame, and the figures that follow."""

import json
from pathlib import Path
from typing import Literal, Self

from aeropatch.errors import InputError
from aeropatch.files import write_text
from aeropatch.metrics.figures import Interval
from aeropatch.metrics.outcomes import Values
from aeropatch.schema import Record
from aeropatch.settings.field import FieldSettings

FIELD_FORMAT_VERSION = 1
RESULTS_FILE = "results.json"


class Still(Record):
    """The object in the middle frame of its track."""

    frame: int
    score: float
    jpeg: str
    """In base64."""


class Series(Record):
    """One object in one footage. The lists run in step."""

    frames: list[int]
    scores: Values
    """The best score among detections that overlap the track by IoU 0.5; else 0."""
    ious: Values
    """The best IoU among detections that reach the threshold; else 0."""
    attributes: list[int]
    """Indices into the recording's `attribute_sets`."""
    still: Still | None = None


class Recording(Record):
    """One video or folder of photographs, scored."""

    footage: str
    footage_hash: str
    tracks: str
    tracks_hash: str
    fps: float | None
    """None for photographs."""
    scored_frames: int
    block_frames: int
    seconds: float
    """Spent on decoding, detecting and scoring."""
    attribute_sets: list[dict[str, str]]
    objects: dict[str, Series]


class Ratios(Record):
    """Means over objects, with 95% intervals. None where there is too little to tell."""

    objects: int
    osr: float | None
    osr_interval: Interval | None
    ndr: float | None
    ndr_interval: Interval | None


class Summary(Record):
    """Means over one object's frames."""

    frames: int
    score: float
    iou: float
    detected: float


class ObjectRow(Record):
    name: str
    counted: bool
    """Whether it is detected often enough when clean to enter the means."""
    before: Summary
    after: Summary
    ratios: Ratios


class GroupRow(Record):
    """The frames in which an attribute has one value."""

    attribute: str
    value: str
    like_for_like: bool
    """False where the clean footage never has this value, so that all its frames stand in."""
    ratios: Ratios


class Comparison(Record):
    """The patched or the control footage against the clean."""

    overall: Ratios
    objects: list[ObjectRow]
    groups: list[GroupRow]
    ndr_curve: list[tuple[float, float | None]]
    """Thresholds, each with its NDR."""


class FieldResults(Record):
    kind: Literal["field"] = "field"
    format_version: int = FIELD_FORMAT_VERSION
    simulated: bool
    detector: str
    detector_fingerprint: str
    target: str
    settings: FieldSettings
    warnings: list[str]
    comparisons: dict[str, Comparison]
    """`patched`, and `control` if it was filmed."""
    patched_minus_control: Ratios | None
    """Differences of the ratios. Below 0, the pattern does more than a plain cover."""
    recordings: dict[str, Recording]
    """`clean` and the above."""

    def save(self, folder: Path) -> None:
        write_text(folder / RESULTS_FILE, self.model_dump_json())

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        path = Path(folder) / RESULTS_FILE
        try:
            values = json.loads(path.read_bytes())
            newer = values["format_version"] > FIELD_FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read {path} as field results: {error}. Run `aeropatch field` again."
            ) from error
        if newer:
            raise InputError(f"{path} was saved by a newer aeropatch. Upgrade to open it.")
        return cls.parse(values, path)
