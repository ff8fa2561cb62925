"""Settings of `print`, and the lengths that they spell."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from aeropatch.schema import Record
from aeropatch.settings.inputs import Seed

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
PAPERS_MM = {
    "a0": (841.0, 1189.0),
    "a1": (594.0, 841.0),
    "a2": (420.0, 594.0),
    "a3": (297.0, 420.0),
    "a4": (210.0, 297.0),
    "a5": (148.0, 210.0),
    "letter": (215.9, 279.4),
    "legal": (215.9, 355.6),
    "tabloid": (279.4, 431.8),
}
_NUMBER = r"(\d{1,9}(?:\.\d*)?|\.\d+)"


def lengths_mm(text: str) -> tuple[float, ...]:
    """`1189x841mm` as (1189, 841), or `1.2m` as (1200,)."""
    pattern = rf"{_NUMBER}(?: ?[x\u00d7] ?{_NUMBER})? ?({'|'.join(MM_PER_UNIT)})"
    if found := re.fullmatch(pattern, text.strip().lower()):
        *numbers, unit = found.groups()
        lengths = tuple(float(number) * MM_PER_UNIT[unit] for number in numbers if number)
        if all(lengths):
            return lengths
    raise ValueError(
        f"{text!r} is not a size. Write it as 1189x841mm or 1.2m, in {', '.join(MM_PER_UNIT)}"
    )


def paper_mm(text: str) -> tuple[float, float]:
    """A paper's name or size as its width and height."""
    try:
        width, height = PAPERS_MM.get(text.strip().lower()) or lengths_mm(text)
    except ValueError as error:
        names = ", ".join(name.title() for name in PAPERS_MM)
        raise ValueError(f"{text!r} is no paper. Use {names} or a size like 610x900mm") from error
    return width, height


def reduction(text: str) -> float:
    """`1:18` as 18."""
    found = re.fullmatch(rf"1 ?: ?{_NUMBER}", text.strip())
    if not found or float(found[1]) < 1:
        raise ValueError(f"{text!r} is not a scale. Write 1:N, such as 1:18")
    return float(found[1])


Size = Annotated[str, AfterValidator(lambda text: lengths_mm(text) and text)]
Paper = Annotated[str, AfterValidator(lambda text: paper_mm(text) and text)]
Scale = Annotated[str, AfterValidator(lambda text: reduction(text) and text)]


class PrintSettings(Record):
    size: Size | None = None
    """Each piece's true size, as 1189x841mm, or its width, as 1.2m. Default: the threat's."""
    object_size: Size | None = None
    """The object's box, as 4.5x1.8m. Sizes the pieces that are a share of it."""
    threat: str | None = None
    """A threat's name or TOML file, for sizes and placement. Default: the patch's own."""
    scale: Scale = "1:1"
    """1:N prints everything N times smaller, for tests on models."""
    paper: Paper | None = None
    """Tile over sheets: A0 to A5, Letter, Legal, Tabloid or 610x900mm. Default: a page a piece."""
    overlap_mm: Annotated[float, Field(ge=0, le=200)] = 10
    """How much of the picture neighbouring sheets share."""
    control: Literal["grey", "noise"] | None = None
    """Print a control of the same shape and size instead of the patch."""
    seed: Seed = 0
    """Draws the noise control."""
    profile: Path | None = None
    """The printer's ICC profile. Also saves a soft proof and the printable palette."""
    chart_photo: Path | None = None
    """A photograph of the printed colour chart. Serves in place of --profile."""

    @model_validator(mode="after")
    def _has_one_printer(self) -> Self:
        if self.profile and self.chart_photo:
            raise ValueError("give either --profile or --chart-photo")
        return self
