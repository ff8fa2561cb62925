"""A YOLO architecture as plain data."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from aeropatch.schema import Record

Activation = Literal["silu", "leaky", "hardswish", "mish", "relu", "linear"]
Kind = Literal[
    "conv",
    "focus",
    "bottleneck",
    "c3",
    "csp",
    "spp",
    "sppf",
    "concat",
    "add",
    "split",
    "upsample",
    "maxpool",
    "pad",
    "reorg",
]
MAX_LAYERS = 1000


class Layer(Record):
    """One step of the network. Each kind reads only the fields that make sense for it.

    `pad` adds one row and column of zeros, and `concat` of one source repeats an earlier layer.
    """

    kind: Kind
    sources: Annotated[tuple[int, ...], Field(min_length=1)] = (-1,)
    """The layers it reads: an index, or a negative offset from this one."""
    channels: Annotated[int, Field(ge=0, le=16384)] = 0
    """Output channels, for the kinds that have weights."""
    kernel: Annotated[int, Field(ge=1, le=31)] = 1
    stride: Annotated[int, Field(ge=1, le=32)] = 1
    """Also the factor of `upsample` and `reorg`."""
    padding: NonNegativeInt | None = None
    """None is `(kernel - 1) // 2`, and for `maxpool` what keeps the size at stride 1."""
    groups: PositiveInt = 1
    """Of `conv`; for `split`, the number of equal parts."""
    part: NonNegativeInt = 0
    """The part that `split` keeps."""
    depth: Annotated[int, Field(ge=1, le=64)] = 1
    """Bottlenecks in `bottleneck`, `c3` and `csp`."""
    shortcut: bool = True
    """Whether those bottlenecks add their input."""
    pools: tuple[PositiveInt, ...] = (5, 9, 13)
    """Kernels of `spp`. `sppf` chains three pools of the first."""
    activation: Activation = "silu"
    norm: bool = True
    """BatchNorm after each convolution; otherwise a bias."""


class Level(Record):
    """One output grid: a 1x1 convolution on a layer's features."""

    source: NonNegativeInt
    """The index of that layer."""
    stride: PositiveInt
    anchors: Annotated[tuple[tuple[PositiveFloat, PositiveFloat], ...], Field(min_length=1)]
    """Width and height in input pixels."""
    xy_scale: PositiveFloat = 1.0
    """Darknet's `scale_x_y`. Decoding "v5" always uses 2."""


class YoloSpec(Record):
    layers: Annotated[tuple[Layer, ...], Field(min_length=1, max_length=MAX_LAYERS)]
    levels: Annotated[tuple[Level, ...], Field(min_length=1)]
    class_count: Annotated[int, Field(ge=1, le=10_000)]
    decoding: Literal["v2", "v3", "v5"] = "v5"
    """Size is anchor * (2 sigmoid)² in v5, else anchor * exp. v2's classes are a softmax."""
    norm_eps: PositiveFloat = 1e-3

    def sources_of(self, index: int) -> list[int]:
        """Absolute indices of what a layer reads; -1 is the image."""
        return [index + source if source < 0 else source for source in self.layers[index].sources]

    @model_validator(mode="after")
    def _reads_only_earlier_layers(self) -> Self:
        for index in range(len(self.layers)):
            if not all(-1 <= source < index for source in self.sources_of(index)):
                raise ValueError(f"layer {index} reads a layer that does not come before it")
        if any(level.source >= len(self.layers) for level in self.levels):
            raise ValueError("a level reads a layer that does not exist")
        return self
