"""Settings of `export`."""

from pathlib import Path

from aeropatch.schema import Record
from aeropatch.settings.inputs import InputSize


class ExportSettings(Record):
    like: Path | None = None
    """For a YOLO .pt: the checkpoint the model started from. It is copied with the new weights."""
    input_size: InputSize | None = None
    """For ONNX and Darknet: the input size to record. Default: the model's own."""
    fixed_size: bool = False
    """For ONNX: pad every image to the input size, for runtimes that need one shape."""
