"""Settings of `train`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from aeropatch.schema import Record
from aeropatch.settings.inputs import InputSize, Seed

Architecture = Literal[
    "builtin",
    "yolov2",
    "yolov3",
    "yolov3-tiny",
    "yolov5n",
    "yolov5s",
    "yolov5m",
    "yolov5l",
    "yolov5x",
    "ssd",
    "faster-rcnn",
    "swin",
]
DEFAULT_ARCHITECTURE: Architecture = "yolov5n"
DEFAULT_SECONDS = 600.0


class TrainingSettings(Record):
    arch: Architecture | None = None
    """The architecture. Default: that of --init, else yolov5n."""
    variant: Literal["light", "full"] | None = None
    """Light shrinks all but yolov5 and builtin. Default: light on a CPU, full on a GPU."""
    backbone_weights: Literal["imagenet", "random"] = "imagenet"
    """How the backbone of ssd, faster-rcnn and swin starts. ImageNet weights download once."""
    seconds: PositiveFloat | None = None
    """Time to train for, validation included. Default: 600."""
    steps: PositiveInt | None = None
    """A number of steps instead of a time, which makes the run reproducible."""
    seed: Seed = 0
    """Seeds the starting weights and the crops."""
    input_size: InputSize | None = None
    """The longer side that images are resized to, or native. Default: --init's, else native."""
    crops: Annotated[int, Field(ge=4, le=4096, multiple_of=4)] = 16
    """Crops in each step of each process; a multiple of 4."""
    crop_px: Annotated[int, Field(ge=64, le=2048, multiple_of=32)] | None = None
    """The side of a crop; a multiple of 32. Default: fitted to the objects."""
    learning_rate: PositiveFloat | None = None
    """AdamW's peak rate. Default: the architecture's own, and less with --init."""

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.seconds is not None and self.steps is not None:
            raise ValueError("give --seconds or --steps, not both")
        return self

    @property
    def budget_seconds(self) -> float | None:
        """None when the budget is in steps."""
        return None if self.steps else self.seconds or DEFAULT_SECONDS
