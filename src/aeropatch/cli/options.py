"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

FLAT = Parameter(name="*")
"""Spreads a settings class over the command's own options."""

Data = Annotated[Path, Parameter(help="A dataset's folder, its data.yaml or its COCO file.")]
DETECTOR_HELP = (
    "A weights file, a model folder, a hub name or module:factory. Default: the built-in detector."
)
DetectorName = Annotated[str | None, Parameter(help=DETECTOR_HELP)]
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON object.", show_default=False)]
