"""The network of a `YoloSpec`, and the decoding of its grids into boxes."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn

from aeropatch.detectors.geometry import is_exporting
from aeropatch.detectors.logits import one_against_rest
from aeropatch.detectors.protocol import Candidates
from aeropatch.detectors.yolo.blocks import build_block
from aeropatch.detectors.yolo.spec import Level, YoloSpec

BOX_FIELDS = 5
"""x, y, width, height and objectness come before the class logits."""
MAX_LOG_SIZE = 10.0
Shapes = tuple[tuple[int, int], ...]


class YoloNetwork(nn.Module):
    """(B, 3, H, W) RGB in [0, 1] to candidates, ordered by level, row, column and anchor."""

    reentrant = True

    def __init__(self, spec: YoloSpec) -> None:
        super().__init__()
        self.spec = spec
        self.layers = nn.ModuleList()
        self._sources = [spec.sources_of(index) for index in range(len(spec.layers))]
        channels = {-1: 3}
        for index, layer in enumerate(spec.layers):
            inputs = [channels[source] for source in self._sources[index]]
            block, channels[index] = build_block(layer, inputs, spec.norm_eps)
            self.layers.append(block)
        fields = BOX_FIELDS + spec.class_count
        self.heads = nn.ModuleList(
            nn.Conv2d(channels[level.source], len(level.anchors) * fields, 1)
            for level in spec.levels
        )
        self._spent = _spent_after_each_layer(self._sources, spec.levels)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(level.stride for level in self.spec.levels)

    @property
    def anchors(self) -> list[Tensor]:
        """Per level, (anchors, 2) width and height in input pixels, on the CPU."""
        return [torch.tensor(level.anchors) for level in self.spec.levels]

    def head_maps(self, images: Tensor) -> list[Tensor]:
        """Per level, raw float32 (B, rows, columns, anchors, 5 + classes)."""
        features = {-1: images}
        for index, block in enumerate(self.layers):
            features[index] = block(*(features[source] for source in self._sources[index]))
            for source in self._spent[index]:
                del features[source]
        maps = []
        for head, level in zip(self.heads, self.spec.levels, strict=True):
            cells = head(features[level.source]).permute(0, 2, 3, 1)
            # Not unflatten, which freezes the shape when it is exported to ONNX.
            maps.append(cells.reshape(*cells.shape[:3], len(level.anchors), -1).float())
        return maps

    def decode(self, maps: Sequence[Tensor]) -> Candidates:
        """`head_maps` as boxes in input pixels."""
        raw = torch.cat([level.flatten(1, 3) for level in maps], dim=1)
        shapes = tuple((level.shape[1], level.shape[2]) for level in maps)
        grid = _grid if is_exporting() else _cached_grid
        is_v5 = self.spec.decoding == "v5"
        origins, reach, half_anchors = grid(self.spec.levels, is_v5, shapes, raw.device)
        xy, size, objectness, classes = raw.split([2, 2, 1, self.spec.class_count], dim=-1)
        centers = torch.addcmul(origins, xy.sigmoid(), reach)
        growth = (2 * size.sigmoid()).square() if is_v5 else size.clamp(max=MAX_LOG_SIZE).exp()
        half = growth * half_anchors
        if self.spec.decoding == "v2":
            classes = one_against_rest(classes)
        return Candidates(
            torch.cat([centers - half, centers + half], -1), classes, objectness[..., 0]
        )

    def forward(self, images: Tensor) -> Candidates:
        return self.decode(self.head_maps(images))


def _spent_after_each_layer(sources: list[list[int]], levels: Sequence[Level]) -> list[list[int]]:
    """The features that nothing later reads, so that a large image does not hold them all."""
    last_reader = {source: index for index, read in enumerate(sources) for source in read}
    spent: list[list[int]] = [[] for _ in sources]
    for source in last_reader.keys() - {level.source for level in levels}:
        spent[last_reader[source]].append(source)
    return spent


def _grid(
    levels: tuple[Level, ...], is_v5: bool, shapes: Shapes, device: torch.device
) -> tuple[Tensor, ...]:
    """For every candidate, (N, 2) each: its center's lowest value, range, and half its anchor."""
    tables = []
    for level, (rows, columns) in zip(levels, shapes, strict=True):
        scale = 2.0 if is_v5 else level.xy_scale
        ys, xs = (torch.arange(count, device=device).float() for count in (rows, columns))
        cells = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)[:, :, None]
        origins = (cells - (scale - 1) / 2) * level.stride
        anchors = torch.tensor(level.anchors, device=device)
        parts = (origins, torch.full_like(anchors, scale * level.stride), anchors / 2)
        tables.append([part.flatten(0, 2) for part in torch.broadcast_tensors(*parts)])
    return tuple(torch.cat(column) for column in zip(*tables, strict=True))


# A tensor first made under inference_mode could not take part in a later backward pass.
_cached_grid = lru_cache(maxsize=16)(torch.inference_mode(False)(_grid))
