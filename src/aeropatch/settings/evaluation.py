"""Settings of `evaluate`, `audit`, `demo` and `detect`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from aeropatch.schema import Record
from aeropatch.settings.inputs import InputSettings
from aeropatch.settings.search import Effort, ThreatSettings

Share = Annotated[float, Field(ge=0, le=1)]


class EvaluationSettings(ThreatSettings):
    truth: Literal["labels", "detections"] = "labels"
    """detections: take the detector's clean detections as truth, as AP-PA does."""


class AuditSettings(EvaluationSettings, Effort):
    patch: tuple[Path, ...] = ()
    """Also measure this patch, such as one made for another detector. May be repeated."""
    palette: Path | None = None
    """Printable colours that the search is drawn to: a list of colours or an ICC profile."""
    fail_under: Share | None = None
    """Exit with status 1 if the worst ap50, over patches and controls, is below this."""


class DetectSettings(InputSettings):
    min_score: Share = 0.001
    """Leave out detections that score less."""


class DemoSettings(Record):
    seconds: PositiveFloat = 15
    """Time for each of the two searches."""
