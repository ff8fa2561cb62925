"""Settings shared by the jobs that run a detector on a dataset."""

from typing import Annotated, Literal

from cyclopts import Parameter
from pydantic import Field, PositiveFloat

from aeropatch.schema import Record

BUILTIN = "builtin"
"""Names the built-in detector."""
InputSize = Annotated[
    Annotated[int, Field(ge=32, le=8192)] | Literal["native"],
    Parameter(metavar="INT|native", show_choices=False),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class InputSettings(Record):
    target: str | None = None
    """The class to test, or LABELS=DETECTOR where their names differ. Optional if only one fits."""
    input_size: InputSize | None = None
    """Pixels fed to the detector, or native. Default: what its weights record, else native."""
    gsd: PositiveFloat | None = None
    """Ground resolution in metres per pixel, where the data has none."""
    tile: Annotated[int, Field(ge=128, le=8192)] | None = None
    """Detect in overlapping tiles of this side. Default: 1024 for images over 4096 x 4096."""
