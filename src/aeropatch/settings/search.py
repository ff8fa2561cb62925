"""Settings of a search, and of the threat that it and an evaluation share."""

from pathlib import Path
from typing import Annotated, Literal, Self

from cyclopts import Parameter
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from aeropatch.schema import Record
from aeropatch.settings.inputs import InputSettings, Seed
from aeropatch.threat import ALL_WEATHER, Capture, Threat, load_threat

Goal = Literal["ap", "hide"]
RecipeName = Literal["search", "ap-pa", "thys", "du"]
DEFAULT_SECONDS = 60.0
AS_TEXT = Parameter(
    accepts_keys=False, n_tokens=1, metavar="NAME|FILE", converter=lambda _, tokens: tokens[0].value
)
"""Keeps the command line from spreading a Threat's fields over options of their own."""


class Effort(Record):
    seconds: PositiveFloat | None = None
    """Time for each search, validation included. Default: 60."""
    steps: PositiveInt | None = None
    """Steps for each search, instead of a time. With a seed, this is reproducible."""

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if self.seconds and self.steps:
            raise ValueError("give either seconds or steps")
        return self


class ThreatSettings(InputSettings):
    threat: Annotated[str | Path | Threat | None, AS_TEXT] = None
    """on, beside, roof, around, on-anywhere, on-shaped or a TOML file. Default: on, or when
    evaluating a saved patch, its own."""
    object_length: PositiveFloat | None = None
    """The objects' length in metres: gives the scale where there is no ground resolution."""
    weather: bool = False
    """Draw sun, snow, rain, fog, leaves or nothing over each image."""
    capture: bool = False
    """Pass each image through the print-and-capture model."""
    defense: tuple[str, ...] = ()
    """Defend the detector: jpeg[:QUALITY], median[:SIDE], lgs or mask:MODEL. May be repeated."""
    seed: Seed = 0
    """Seeds every random draw."""

    def resolved_threat(self, default: Threat | None = None) -> Threat:
        threat = load_threat(self.threat or default or "on")
        return threat.replace(
            object_length_m=self.object_length or threat.object_length_m,
            weather=threat.weather or (ALL_WEATHER if self.weather else ()),
            capture=threat.capture or (Capture() if self.capture else None),
        )


class SearchSettings(ThreatSettings, Effort):
    goal: Goal = "ap"
    """ap: the lowest average precision. hide: the most objects with no detection."""
    recipe: RecipeName = "search"
    """Ours, or one of the papers'."""
    resolution: Annotated[int, Field(ge=2, le=4096)] | None = None
    """Pixels along each piece's longer side. Default: the threat's."""
    palette: Path | None = None
    """Printable colours that the search is drawn to: a list of colours or an ICC profile."""
