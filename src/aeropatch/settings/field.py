"""Settings of `field`."""

from typing import Annotated

from pydantic import Field, PositiveInt

from aeropatch.schema import Record
from aeropatch.settings.inputs import InputSize


class FieldSettings(Record):
    target: str | None = None
    """The class to test, or TRACKS=DETECTOR where their names differ. Optional if only one fits."""
    input_size: InputSize | None = None
    """Pixels fed to the detector, or native. Default: what its weights record, else native."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.4
    """The score at which an object counts as detected: the τ of NDR."""
    name_attribute: str = "name"
    """The track attribute that names an object in every footage. Without it, track ids pair up."""
    include_occluded: bool = False
    """Also count the frames in which a track is marked occluded."""
    block_frames: PositiveInt | None = None
    """Frames resampled together for intervals. Default: a second, or more in long footage."""
    simulated: bool = False
    """Label the results as simulated: the patch was rendered, not printed and filmed."""
    no_video: bool = False
    """Skip the annotated videos."""
