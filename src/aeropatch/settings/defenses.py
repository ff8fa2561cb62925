"""Settings of `train-mask` and `alarm`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat

from aeropatch.schema import Record
from aeropatch.settings.evaluation import EvaluationSettings
from aeropatch.settings.hardening import SparringSettings
from aeropatch.settings.inputs import Seed
from aeropatch.settings.search import AS_TEXT
from aeropatch.threat import Threat


class MaskSettings(SparringSettings):
    false_alarm_share: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of clean validation images that may raise the alarm. It sets the threshold."""


class AlarmSettings(Record):
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """Flag regions that score above this. Default: the model's own."""
    tile: Annotated[int, Field(ge=128, le=8192)] | None = None
    """Look at overlapping tiles of this side. Default: 1024 for images over 4096 x 4096."""
    target: str | None = None
    """With --patch: the class to paste it on. Optional if only one fits."""
    threat: Annotated[str | Path | Threat | None, AS_TEXT] = None
    """With --patch: where it lies. Default: the patch's own threat, else on."""
    gsd: PositiveFloat | None = None
    """With --patch: ground resolution in metres per pixel, where the data has none."""
    object_length: PositiveFloat | None = None
    """With --patch: the objects' length in metres, where there is no ground resolution."""
    weather: bool = False
    """With --patch: draw weather over each image."""
    capture: bool = False
    """With --patch: pass each image through the print-and-capture model."""
    seed: Seed = 0
    """With --patch: seeds every random draw."""

    @property
    def pasting(self) -> EvaluationSettings:
        return EvaluationSettings(**{key: value for key, value in self if key != "threshold"})
