"""Settings of `harden`, and of any training against patches."""

from pathlib import Path
from typing import Annotated, Literal, Self

from cyclopts import Parameter
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from aeropatch.settings import search
from aeropatch.settings.evaluation import AuditSettings, Share
from aeropatch.settings.inputs import InputSettings, Seed
from aeropatch.threat import Threat

Method = Literal["teacher", "labels"]
DEFAULT_SECONDS = 600.0
AUDIT_SHARE = 0.25
MAX_AUDIT_STEPS = 2000
AS_TEXTS = Parameter(
    accepts_keys=False,
    n_tokens=1,
    metavar="NAME|FILE",
    converter=lambda _, tokens: tuple(t.value for t in tokens),
)


class SparringSettings(InputSettings):
    """What training against patches needs, whichever model learns."""

    threat: Annotated[tuple[str | Path | Threat, ...], AS_TEXTS, Field(min_length=1)] = ("on",)
    """on, beside, roof, around, on-anywhere, on-shaped or a TOML file. May be repeated."""
    object_length: PositiveFloat | None = None
    """The objects' length in metres: gives the scale where there is no ground resolution."""
    weather: bool = False
    """Train and audit under drawn weather."""
    capture: bool = False
    """Train and audit through the print-and-capture model."""
    seconds: PositiveFloat | None = None
    """Time to train for. The closing test comes on top. Default: 600."""
    steps: PositiveInt | None = None
    """A number of training steps instead of a time, which makes the run reproducible."""
    audit_seconds: PositiveFloat | None = None
    """Time for each search of the closing test. Default: a quarter of the training, up to 60 s."""
    crops: Annotated[int, Field(ge=4, le=4096, multiple_of=4)] = 12
    """The area of each process's step, in crops that each hold a large object; a multiple of 4."""
    learning_rate: PositiveFloat | None = None
    """AdamW's peak rate. Default: fitted to the network that learns."""
    seed: Seed = 0
    """Seeds every random draw."""

    @field_validator("threat", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return value if isinstance(value, list | tuple) else (value,)

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.seconds and self.steps:
            raise ValueError("give --seconds or --steps, not both")
        return self

    @property
    def budget_seconds(self) -> float | None:
        """None when the budget is in steps."""
        return None if self.steps else self.seconds or DEFAULT_SECONDS

    def audits(self) -> list[AuditSettings]:
        """The closing audit of each threat, with a seed that training does not use."""
        names = (*InputSettings.model_fields, "object_length", "weather", "capture")
        shared = {name: getattr(self, name) for name in names} | self._audit_effort()
        seed = (self.seed + 1) % 2**32
        return [AuditSettings(**shared, threat=threat, seed=seed) for threat in self.threat]

    def _audit_effort(self) -> dict[str, float]:
        if self.audit_seconds:
            return {"seconds": self.audit_seconds}
        if self.budget_seconds:
            return {"seconds": min(AUDIT_SHARE * self.budget_seconds, search.DEFAULT_SECONDS)}
        return {"steps": min(int(AUDIT_SHARE * (self.steps or 0)) + 1, MAX_AUDIT_STEPS)}


class HardenSettings(SparringSettings):
    method: Method = "teacher"
    """teacher: under a patch, answer as the original does without one. labels: fit the labels."""
    fail_under: Share | None = None
    """Exit with status 1 if the hardened model's worst ap50 is below this."""
