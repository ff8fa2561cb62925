"""A Darknet .cfg file as a `YoloSpec` and its preprocessing."""

import re
from dataclasses import dataclass
from typing import Any

from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.yolo.spec import Layer, Level, YoloSpec

NORM_EPS = 1e-6
ACTIVATIONS = {
    "leaky": "leaky",
    "linear": "linear",
    "mish": "mish",
    "relu": "relu",
    "swish": "silu",
}
HEADS = ("yolo", "region")
UNSUPPORTED = {
    "new_coords": "0",
    "dilation": "1",
    "antialiasing": "0",
    "maxpool_depth": "0",
    "xnor": "0",
    "binary": "0",
    "reverse": "0",
    "coords": "4",
    "channels": "3",
    "scale": "1",
    "weights_type": "none",
    "stride_x": None,
    "stride_y": None,
    "share_index": None,
    "tree": None,
}
"""Options that change the output, each with the only value that is understood."""


@dataclass(frozen=True)
class Section:
    kind: str
    options: dict[str, str]

    def integer(self, key: str, default: int | None = None) -> int:
        return int(self.options[key]) if default is None or key in self.options else default

    def numbers(self, key: str) -> list[float]:
        return [float(part) for part in self.options[key].split(",") if part]


def parse_sections(text: str) -> list[Section]:
    sections: list[Section] = []
    for number, raw in enumerate(text.splitlines(), 1):
        line = "".join(re.split("[#;]", raw)[0].split())
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1], {}))
        elif "=" in line and sections:
            key, _, value = line.partition("=")
            if UNSUPPORTED.get(key, value) != value:
                raise ValueError(f"line {number} sets {key}, which is not supported")
            sections[-1].options.setdefault(key, value)  # Darknet takes the first of repeats.
        elif line:
            raise ValueError(f"line {number} is neither [section] nor key=value")
    return sections


def parse_config(text: str) -> tuple[YoloSpec, Preprocessing]:
    """Raises ValueError or KeyError for what it cannot translate."""
    net, *body = parse_sections(text)
    heads = [section for section in body if section.kind in HEADS]
    if net.kind not in ("net", "network") or not heads:
        raise ValueError("it needs a [net] section, and a [yolo] or [region] one")
    translation = _Translation()
    for section, following in zip(body, [*body[1:], net], strict=True):
        translation.add(section, feeds_head=following.kind in HEADS)
    spec = YoloSpec(
        layers=tuple(translation.layers),
        levels=tuple(translation.levels),
        class_count=heads[0].integer("classes", 20),
        decoding="v2" if heads[0].integer("softmax", 0) else "v3",
        norm_eps=NORM_EPS,
    )
    letterbox = bool(net.integer("letter_box", 0))
    return spec, Preprocessing(
        input_size=net.integer("width"),
        input_height=net.integer("height"),
        stretch=not letterbox,
        centered=letterbox,
        fixed_canvas=letterbox,
        fill=0.5,
        resizer="opencv",
    )


class _Translation:
    """Each [yolo] and the convolution before it become a level, so later layers are renumbered."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.levels: list[Level] = []
        self._strides = {-1: 1}
        self._layer_of_section: list[int | None] = []

    def add(self, section: Section, feeds_head: bool) -> None:
        if feeds_head:
            _check_head_convolution(section)
        elif section.kind in HEADS:
            self.levels.append(self._level(section))
        else:
            self._add_layer(section)
        is_layer = not feeds_head and section.kind not in HEADS
        self._layer_of_section.append(len(self.layers) - 1 if is_layer else None)

    def _add_layer(self, section: Section) -> None:
        offsets = section.numbers("layers") if section.kind == "route" else [-1]
        if section.kind == "shortcut":
            offsets += section.numbers("from")
        sources = [self._layer_at(int(offset)) for offset in offsets]
        layer = Layer.model_validate({"sources": sources, **_fields(section)})
        stride = self._strides[sources[0]]
        upward = layer.kind == "upsample"
        self._strides[len(self.layers)] = (
            stride // layer.stride if upward else stride * layer.stride
        )
        self.layers.append(layer)

    def _layer_at(self, offset: int) -> int:
        if offset == -1 and not self._layer_of_section:
            return -1
        layer = self._layer_of_section[offset]
        if layer is None:
            raise ValueError(f"section {len(self._layer_of_section)} reads a detection head")
        return layer

    def _level(self, section: Section) -> Level:
        source = self._layer_at(-2)
        stride = self._strides[source]
        unit = stride if section.kind == "region" else 1
        sides = [side * unit for side in section.numbers("anchors")]
        anchors = list(zip(sides[::2], sides[1::2], strict=True))
        if "mask" in section.options:
            anchors = [anchors[int(index)] for index in section.numbers("mask")]
        xy_scale = float(section.options.get("scale_x_y", 1))
        return Level(source=source, stride=stride, anchors=tuple(anchors), xy_scale=xy_scale)


def _check_head_convolution(section: Section) -> None:
    fields = _fields(section)
    wanted = {"kind": "conv", "kernel": 1, "stride": 1, "norm": False, "activation": "linear"}
    if any(fields.get(key) != value for key, value in wanted.items()):
        raise ValueError("a head does not follow a linear 1x1 convolution")


def _fields(section: Section) -> dict[str, Any]:
    match section.kind:
        case "convolutional" | "conv":
            return _convolution_fields(section)
        case "route" if section.integer("groups", 1) == 1:
            return {"kind": "concat"}
        case "route" if len(section.numbers("layers")) == 1:
            part = section.integer("group_id", 0)
            return {"kind": "split", "groups": section.integer("groups"), "part": part}
        case "shortcut" if section.options.get("activation", "linear") == "linear":
            return {"kind": "add"}
        case "maxpool" | "max" if "padding" not in section.options:
            stride = section.integer("stride", 1)
            return {"kind": "maxpool", "kernel": section.integer("size", stride), "stride": stride}
        case "upsample":
            return {"kind": "upsample", "stride": section.integer("stride", 2)}
        case "reorg":
            return {"kind": "reorg", "stride": section.integer("stride", 1)}
    raise ValueError(f"this form of [{section.kind}] is not supported")


def _convolution_fields(section: Section) -> dict[str, Any]:
    kernel, activation = section.integer("size", 1), section.options.get("activation", "logistic")
    if activation not in ACTIVATIONS:
        raise ValueError(f"the activation {activation} is not supported")
    return {
        "kind": "conv",
        "channels": section.integer("filters", 1),
        "kernel": kernel,
        "stride": section.integer("stride", 1),
        "padding": kernel // 2 if section.integer("pad", 0) else section.integer("padding", 0),
        "groups": section.integer("groups", 1),
        "activation": ACTIVATIONS[activation],
        "norm": bool(section.integer("batch_normalize", 0)),
    }
