"""Settings of `check`."""

from pathlib import Path
from typing import Annotated

from pydantic import PositiveFloat, PositiveInt

from aeropatch.settings.inputs import InputSettings
from aeropatch.settings.search import AS_TEXT
from aeropatch.threat import Threat


class CheckSettings(InputSettings):
    threat: Annotated[str | Path | Threat, AS_TEXT] = "on"
    """The threat whose pieces must be large enough in the images: a name or a TOML file."""
    object_length: PositiveFloat | None = None
    """The objects' length in metres: gives the scale where there is no ground resolution."""
    max_images: PositiveInt = 100
    """The detector runs on at most this many images of each split, evenly spread."""
