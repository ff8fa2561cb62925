"""A YOLOv2 or YOLOv3 network as Darknet's .cfg, .weights and .names files."""

from pathlib import Path

from torch import nn

from aeropatch.detectors.darknet.config import ACTIVATIONS
from aeropatch.detectors.darknet.weights import weights_bytes
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.yolo import Layer, Level, YoloNetwork
from aeropatch.detectors.yolo.blocks import Bottleneck, Conv
from aeropatch.errors import InputError
from aeropatch.files import write_bytes, write_text

DARKNET_ACTIVATIONS = {ours: theirs for theirs, ours in ACTIVATIONS.items()}


def darknet_files(path: Path) -> list[Path]:
    return [path, path.with_suffix(".cfg"), path.with_suffix(".names")]


def write_darknet(path: Path, detector: NetworkDetector) -> None:
    """A model that came from Darknet keeps its order of weights, so its old .cfg fits too."""
    network = detector.network
    if not isinstance(network, YoloNetwork) or network.spec.decoding == "v5":
        raise InputError(f"{path}: only YOLOv2 and YOLOv3 have a Darknet form. Export to .onnx.")
    if detector.preprocessing.input_size is None:
        raise InputError(f"{path}: Darknet needs a fixed input size. Pass --input-size.")
    try:
        config = _Config(network, detector.preprocessing).text
    except KeyError as error:
        raise InputError(f"{path}: Darknet has no {error} layer. Export to .onnx.") from error
    weights_path, config_path, names_path = darknet_files(path)
    write_text(config_path, config)
    write_text(names_path, "".join(f"{name}\n" for name in detector.class_names))
    write_bytes(weights_path, weights_bytes(network))


class _Config:
    def __init__(self, network: YoloNetwork, preprocessing: Preprocessing) -> None:
        self.spec, self.text, self._count = network.spec, "", -1
        width = preprocessing.input_size
        size = {"width": width, "height": preprocessing.input_height or width}
        self._section("net", batch=1, **size, channels=3, letter_box=int(not preprocessing.stretch))
        self._ends = {-1: -1}
        for index, layer in enumerate(self.spec.layers):
            self._layer(layer, self.spec.sources_of(index), network.layers[index])
            self._ends[index] = self._count - 1
            for level in self.spec.levels:
                if level.source == index:
                    self._head(level)

    def _section(self, kind: str, **options: object) -> None:
        self.text += f"[{kind}]\n" + "".join(f"{key}={options[key]}\n" for key in options) + "\n"
        self._count += 1

    def _offsets(self, sources: list[int]) -> str:
        return ",".join(str(self._ends[source] - self._count) for source in sources)

    def _continue_from(self, source: int) -> None:
        if self._ends[source] != self._count - 1:
            self._section("route", layers=self._offsets([source]))

    def _layer(self, layer: Layer, sources: list[int], module: nn.Module) -> None:
        if layer.kind in ("concat", "split"):
            part = {"groups": layer.groups, "group_id": layer.part} if layer.kind == "split" else {}
            self._section("route", layers=self._offsets(sources), **part)
            return
        self._continue_from(sources[0])
        match layer.kind:
            case "conv" | "bottleneck":
                self._weighted(layer, module)
            case "add":
                self._section(
                    "shortcut", **{"from": self._offsets(sources[1:])}, activation="linear"
                )
            case "maxpool" if layer.padding is None:
                self._section("maxpool", size=layer.kernel, stride=layer.stride)
            case "upsample" | "reorg":
                self._section(layer.kind, stride=layer.stride)
            case _:
                raise KeyError(layer.kind)

    def _weighted(self, layer: Layer, module: nn.Module) -> None:
        if isinstance(module, Conv):
            self._convolution(layer, module.conv)
            return
        for child in module.children():
            self._weighted(layer, child)
        if isinstance(module, Bottleneck) and module.add:
            self._section("shortcut", **{"from": -3}, activation="linear")

    def _convolution(self, layer: Layer, conv: nn.Conv2d) -> None:
        self._section(
            "convolutional",
            batch_normalize=int(layer.norm),
            filters=conv.out_channels,
            size=conv.kernel_size[0],
            stride=conv.stride[0],
            padding=conv.padding[0],
            groups=conv.groups,
            activation=DARKNET_ACTIVATIONS[layer.activation],
        )

    def _head(self, level: Level) -> None:
        self._continue_from(level.source)
        count, classes = len(level.anchors), self.spec.class_count
        filters = count * (5 + classes)
        self._section("convolutional", filters=filters, size=1, stride=1, activation="linear")
        if self.spec.decoding == "v2":
            anchors = ",".join(str(side / level.stride) for pair in level.anchors for side in pair)
            self._section(
                "region", anchors=anchors, classes=classes, num=count, coords=4, softmax=1
            )
            return
        anchors = ",".join(str(side) for pair in level.anchors for side in pair)
        mask = ",".join(map(str, range(count)))
        self._section(
            "yolo", mask=mask, anchors=anchors, classes=classes, num=count, scale_x_y=level.xy_scale
        )
