"""The blocks of YOLO v2 to v5. Children are named as in YOLOv5's checkpoints."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from aeropatch.detectors.yolo.spec import Activation, Layer

NORM_MOMENTUM = 0.03
ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "silu": partial(nn.SiLU, inplace=True),
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
    "hardswish": partial(nn.Hardswish, inplace=True),
    "mish": partial(nn.Mish, inplace=True),
    "relu": partial(nn.ReLU, inplace=True),
    "linear": nn.Identity,
}


class Conv(nn.Module):
    def __init__(
        self,
        layer: Layer,
        eps: float,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = (kernel - 1) // 2 if padding is None else padding
        self.conv = nn.Conv2d(
            inputs, outputs, kernel, stride, padding, groups=groups, bias=not layer.norm
        )
        self.bn = nn.BatchNorm2d(outputs, eps, NORM_MOMENTUM) if layer.norm else nn.Identity()
        self.act = ACTIVATIONS[layer.activation]()

    def forward(self, features: Tensor) -> Tensor:
        activated: Tensor = self.act(self.bn(self.conv(features)))
        return activated


MakeConv = Callable[..., nn.Module]


class Focus(nn.Module):
    """Each 2x2 group of pixels becomes channels, then a convolution."""

    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, images: Tensor) -> Tensor:
        phases = [images[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
        features: Tensor = self.conv(torch.cat(phases, 1))
        return features


class Bottleneck(nn.Module):
    def __init__(self, conv: MakeConv, inputs: int, hidden: int, outputs: int, add: bool) -> None:
        super().__init__()
        self.cv1, self.cv2 = conv(inputs, hidden), conv(hidden, outputs, 3)
        self.add = add and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        branch: Tensor = self.cv2(self.cv1(features))
        return features + branch if self.add else branch


def _inner_bottlenecks(conv: MakeConv, layer: Layer) -> nn.Sequential:
    half = layer.channels // 2
    return nn.Sequential(
        *(Bottleneck(conv, half, half, half, layer.shortcut) for _ in range(layer.depth))
    )


class C3(nn.Module):
    def __init__(self, conv: MakeConv, inputs: int, layer: Layer) -> None:
        super().__init__()
        half = layer.channels // 2
        self.cv1, self.cv2 = conv(inputs, half), conv(inputs, half)
        self.cv3 = conv(2 * half, layer.channels)
        self.m = _inner_bottlenecks(conv, layer)

    def forward(self, features: Tensor) -> Tensor:
        joined: Tensor = self.cv3(torch.cat([self.m(self.cv1(features)), self.cv2(features)], 1))
        return joined


class BottleneckCsp(nn.Module):
    """What C3 replaced in YOLOv5 4.0."""

    def __init__(self, conv: MakeConv, inputs: int, layer: Layer, eps: float) -> None:
        super().__init__()
        half = layer.channels // 2
        self.cv1 = conv(inputs, half)
        self.cv2 = nn.Conv2d(inputs, half, 1, bias=False)
        self.cv3 = nn.Conv2d(half, half, 1, bias=False)
        self.cv4 = conv(2 * half, layer.channels)
        self.bn = nn.BatchNorm2d(2 * half, eps, NORM_MOMENTUM)
        # Releases that gave their convolutions Hardswish kept the leaky ReLU here.
        self.act = ACTIVATIONS["leaky" if layer.activation == "hardswish" else layer.activation]()
        self.m = _inner_bottlenecks(conv, layer)

    def forward(self, features: Tensor) -> Tensor:
        halves = [self.cv3(self.m(self.cv1(features))), self.cv2(features)]
        joined: Tensor = self.cv4(self.act(self.bn(torch.cat(halves, 1))))
        return joined


class PyramidPool(nn.Module):
    """Max pools of the input side by side (SPP), or each of the one before (SPPF)."""

    def __init__(self, conv: MakeConv, inputs: int, layer: Layer) -> None:
        super().__init__()
        self.chained = layer.kind == "sppf"
        self.kernels = layer.pools[:1] * 3 if self.chained else layer.pools
        self.cv1 = conv(inputs, inputs // 2)
        self.cv2 = conv(inputs // 2 * (len(self.kernels) + 1), layer.channels)

    def forward(self, features: Tensor) -> Tensor:
        maps = [self.cv1(features)]
        for kernel in self.kernels:
            source = maps[-1 if self.chained else 0]
            maps.append(functional.max_pool2d(source, kernel, 1, kernel // 2))
        joined: Tensor = self.cv2(torch.cat(maps, 1))
        return joined


class Concat(nn.Module):
    def forward(self, *features: Tensor) -> Tensor:
        return torch.cat(features, 1) if len(features) > 1 else features[0]


class Add(nn.Module):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second


class Split(nn.Module):
    def __init__(self, start: int, channels: int) -> None:
        super().__init__()
        self.start, self.channels = start, channels

    def forward(self, features: Tensor) -> Tensor:
        return features[:, self.start : self.start + self.channels]


class MaxPool(nn.Module):
    """Darknet's: `kernel - 1` pixels of padding, the odd one on the right and bottom."""

    def __init__(self, kernel: int, stride: int) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride

    def forward(self, features: Tensor) -> Tensor:
        if self.kernel % 2 == 0 and self.stride == 1:
            sides = ((self.kernel - 1) // 2, self.kernel // 2)
            padded = functional.pad(features, sides * 2, value=-torch.inf)
            return functional.max_pool2d(padded, self.kernel, 1)
        return functional.max_pool2d(features, self.kernel, self.stride, (self.kernel - 1) // 2)


class Reorg(nn.Module):
    """YOLOv2's pass-through, in Darknet's own order, which is not that of `pixel_unshuffle`."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, features: Tensor) -> Tensor:
        batch, channels, height, width = features.shape
        stride = self.stride
        cells = features.reshape(batch, channels // stride**2, height, stride, width, stride)
        return cells.permute(0, 3, 5, 1, 2, 4).reshape(batch, -1, height // stride, width // stride)


def build_block(layer: Layer, inputs: Sequence[int], eps: float) -> tuple[nn.Module, int]:
    """The module for a layer whose sources have `inputs` channels, and its output channels."""
    if layer.kind in ("conv", "focus", "bottleneck", "c3", "csp", "spp", "sppf"):
        return _weighted_block(layer, inputs[0], eps), layer.channels
    match layer.kind:
        case "concat":
            return Concat(), sum(inputs)
        case "add":
            return Add(), inputs[0]
        case "split":
            share = inputs[0] // layer.groups
            return Split(layer.part * share, share), share
        case "upsample":
            return nn.Upsample(scale_factor=layer.stride), inputs[0]
        case "maxpool" if layer.padding is not None:
            return nn.MaxPool2d(layer.kernel, layer.stride, layer.padding), inputs[0]
        case "maxpool":
            return MaxPool(layer.kernel, layer.stride), inputs[0]
        case "reorg":
            return Reorg(layer.stride), inputs[0] * layer.stride**2
    return nn.ZeroPad2d((0, 1, 0, 1)), inputs[0]


def _weighted_block(layer: Layer, inputs: int, eps: float) -> nn.Module:
    conv = partial(Conv, layer, eps)
    shape = (layer.channels, layer.kernel, layer.stride, layer.padding, layer.groups)
    match layer.kind:
        case "conv":
            return conv(inputs, *shape)
        case "focus":
            return Focus(conv(4 * inputs, *shape))
        case "c3":
            return C3(conv, inputs, layer)
        case "csp":
            return BottleneckCsp(conv, inputs, layer, eps)
        case "spp" | "sppf":
            return PyramidPool(conv, inputs, layer)
    repeats = [
        Bottleneck(conv, width, layer.channels // 2, layer.channels, layer.shortcut)
        for width in [inputs] + [layer.channels] * (layer.depth - 1)
    ]
    return nn.Sequential(*repeats) if layer.depth > 1 else repeats[0]
