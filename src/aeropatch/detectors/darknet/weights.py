"""The .weights format: a short header, then every convolution's float32 numbers in file order."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy
import torch
from torch import Tensor, nn

from aeropatch.detectors.darknet.config import NORM_EPS
from aeropatch.detectors.yolo import YoloNetwork, YoloSpec
from aeropatch.detectors.yolo.blocks import Conv
from aeropatch.errors import InputError

HEADER = struct.pack("<3iq", 0, 2, 0, 0)
"""Version 0.2.0, and the number of images seen, which had four bytes in earlier versions."""


def read_network(path: Path, spec: YoloSpec, config_path: Path) -> YoloNetwork:
    with torch.device("meta"):
        network = YoloNetwork(spec)
    count = sum(getattr(module, name).numel() for module, name in _slots(network))
    start = _header_size(path)
    if path.stat().st_size != start + 4 * count:
        raise InputError(
            f"{path} has {path.stat().st_size:,} bytes, but {config_path} describes "
            f"{start + 4 * count:,}. Put the .cfg it was trained with beside it, or copy it again."
        )
    network.to_empty(device="cpu")
    numbers = torch.from_numpy(numpy.fromfile(path, "<f4", offset=start))
    slots = [getattr(module, name).data for module, name in _slots(network)]
    for slot, values in zip(slots, numbers.split([one.numel() for one in slots]), strict=True):
        slot.copy_(values.view_as(slot))
    for name, buffer in network.named_buffers():
        if name.endswith("num_batches_tracked"):
            buffer.zero_()
    return network


def weights_bytes(network: YoloNetwork) -> bytes:
    parts = []
    for module, name in _slots(network):
        values: Tensor = getattr(module, name).detach().float().cpu()
        if name == "running_var":  # Darknet's epsilon is fixed, so ours moves into the variance.
            values = values + (network.spec.norm_eps - NORM_EPS)
        parts.append(values.numpy().astype("<f4").tobytes())
    return HEADER + b"".join(parts)


def _header_size(path: Path) -> int:
    with path.open("rb") as file:
        major, minor = struct.unpack("<2i", file.read(8).ljust(8))
    return len(HEADER) if major * 10 + minor >= 2 else len(HEADER) - 4


def _slots(network: YoloNetwork) -> Iterator[tuple[nn.Module, str]]:
    """Each tensor's module and name. A head comes right after the layer it reads."""
    for index, layer in enumerate(network.layers):
        for block in layer.modules():
            if isinstance(block, Conv) and isinstance(block.bn, nn.BatchNorm2d):
                names = ("bias", "weight", "running_mean", "running_var")
                yield from [*((block.bn, name) for name in names), (block.conv, "weight")]
            elif isinstance(block, Conv):
                yield from [(block.conv, "bias"), (block.conv, "weight")]
        for head, level in zip(network.heads, network.spec.levels, strict=True):
            if level.source == index:
                yield from [(head, "bias"), (head, "weight")]
