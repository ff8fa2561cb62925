"""ultralytics' YOLO v8, v10, 11 and 26, upright or oriented, and its RT-DETR."""

import copy
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from aeropatch.detectors.checks import class_names, expecting, tried
from aeropatch.detectors.geometry import is_exporting, relative_to_xyxy
from aeropatch.detectors.network import NetworkDetector
from aeropatch.detectors.pickles import Inert
from aeropatch.detectors.postprocessing import Postprocessing
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import NMS_IOU, NO_NMS, Candidates
from aeropatch.detectors.revival import revived
from aeropatch.errors import import_extra

DEFAULT_INPUT_SIZE = 640
GRID_HEADS = ("Detect", "v10Detect", "OBB", "OBB26")
QUERY_HEAD = "RTDETRDecoder"


class UltralyticsNetwork(nn.Module):
    """`model` is the library's list of layers. The head's raw output is decoded in float32."""

    def __init__(self, model: nn.Sequential, nms_free: bool) -> None:
        super().__init__()
        self.model: Any = model
        self.nms_free = nms_free
        self.head_kind = type(model[-1]).__name__
        if self.head_kind not in (*GRID_HEADS, QUERY_HEAD):
            raise ValueError(f"its head is {self.head_kind}, and only box detectors are supported")
        layers: list[Any] = list(model)
        self._sources = [
            [index - 1 if source == -1 else source % index for source in _listed(layer.f)]
            for index, layer in enumerate(layers)
        ]
        self._last_reader = {one: at for at, read in enumerate(self._sources) for one in read}
        # As numbers, since a tensor would be read back from the GPU at every step.
        self.strides = tuple(int(stride) for stride in getattr(model[-1], "stride", ()))

    @property
    def reentrant(self) -> bool:
        """RT-DETR's head keeps the anchors of the last shape that it saw."""
        return self.head_kind in GRID_HEADS

    def economize(self, dtype: torch.dtype) -> None:
        # RT-DETR's boxes are fractions of the image, for which bfloat16 has too few digits.
        (self.model[:-1] if self.head_kind == QUERY_HEAD else self.model).to(dtype)

    def forward(self, images: Tensor) -> Candidates:
        *body, head = self.model
        outputs = {-1: images}
        for index, layer in enumerate(body):
            inputs = [outputs[source] for source in self._sources[index]]
            outputs[index] = layer(inputs[0] if isinstance(layer.f, int) else inputs)
            outputs = {
                at: one for at, one in outputs.items() if self._last_reader.get(at, 0) > index
            }
        features = [outputs[source] for source in self._sources[-1]]
        if self.head_kind != QUERY_HEAD:
            return self._grid_candidates(head, features)
        answer = head([level.float() for level in features])
        boxes, logits, *_ = answer if head.training else answer[1]
        xyxy = relative_to_xyxy(boxes[-1].float(), images)
        return Candidates(xyxy, logits[-1].float(), every_class=True)

    def _grid_candidates(self, head: Any, features: list[Tensor]) -> Candidates:
        raw = head.forward_head(features, **(head.one2one if self.nms_free else head.one2many))
        logits, reach = raw["scores"].float().transpose(1, 2), raw["boxes"].float()
        if head.reg_max > 1:
            bins = torch.arange(head.reg_max, device=reach.device)[:, None]
            reach = (reach.unflatten(1, (4, head.reg_max)).softmax(2) * bins).sum(2)
        shapes = tuple((level.shape[2], level.shape[3]) for level in features)
        cells = _cells if is_exporting() else _cached_cells
        centers, strides = cells(shapes, self.strides, reach.device)
        before, after = (reach.transpose(1, 2) * strides).split(2, dim=-1)
        if "angle" not in raw:
            xyxy = torch.cat([centers - before, centers + after], dim=-1)
            return Candidates(xyxy, logits, every_class=self.nms_free)
        angles = raw["angle"][:, 0].float()
        cos, sin, (x, y) = angles.cos(), angles.sin(), ((after - before) / 2).unbind(-1)
        centers = centers + torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1)
        half = (before + after) / 2
        xyxy = torch.cat([centers - half, centers + half], dim=-1)
        return Candidates(xyxy, logits, angles=angles, every_class=self.nms_free)


def _listed(value: int | Sequence[int]) -> list[int]:
    return [value] if isinstance(value, int) else list(value)


def _cells(
    shapes: Sequence[tuple[int, int]], strides: Sequence[int], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Every cell's (N, 2) center in pixels and (N, 1) stride."""
    tables = []
    for shape, stride in zip(shapes, strides, strict=True):
        ys, xs = ((torch.arange(count, device=device) + 0.5) * stride for count in shape)
        xs, ys = torch.meshgrid(xs, ys, indexing="xy")
        tables.append(torch.stack([xs, ys, torch.full_like(xs, stride)], dim=-1).flatten(0, 1))
    table = torch.cat(tables)
    return table[:, :2], table[:, 2:]


_cached_cells = lru_cache(maxsize=16)(torch.inference_mode(False)(_cells))


def import_ultralytics() -> ModuleType:
    """Offline, never installing packages, and without its changes to other libraries."""
    os.environ.setdefault("YOLO_OFFLINE", "1")
    os.environ.setdefault("YOLO_AUTOINSTALL", "false")
    had_threads, patched = "OMP_NUM_THREADS" in os.environ, (Image.open, torch.save)
    try:
        with redirect_stdout(sys.stderr):
            library = import_extra("ultralytics", "ultralytics")
            import_extra("ultralytics.nn.modules", "ultralytics")
        return library
    finally:
        Image.open, torch.save = patched
        if not had_threads:
            os.environ.pop("OMP_NUM_THREADS", None)


def from_checkpoint(path: Path, checkpoint: dict[str, Any], model: Inert) -> NetworkDetector:
    import_ultralytics()
    with expecting(path, "an ultralytics detector that aeropatch can run"):
        size = (checkpoint.get("train_args") or {}).get("imgsz")
        return _detector(revived(model["model"]), model.get("names"), {"imgsz": size})


def from_model(wrapper: Any) -> NetworkDetector:
    """From the library's `YOLO` or `RTDETR` object, with the `imgsz` and `nms` of its overrides."""
    with expecting(type(wrapper).__name__, "an ultralytics detector that aeropatch can run", ""):
        return _detector(copy.deepcopy(wrapper.model.model), wrapper.names, wrapper.overrides)


def _detector(layers: nn.Sequential, names: Any, options: dict[str, Any]) -> NetworkDetector:
    head: Any = layers[-1]
    network = UltralyticsNetwork(layers.float(), _deploys_nms_free(head, options))
    size = max(_listed(options.get("imgsz") or DEFAULT_INPUT_SIZE))
    multiple = max((32, *network.strides))
    by_queries = network.head_kind == QUERY_HEAD
    preprocessing = Preprocessing(
        input_size=size + -size % multiple,
        multiple=multiple,
        centered=True,
        stretch=by_queries,
        resizer="opencv",
    )
    postprocessing = Postprocessing(
        top_k=head.num_queries if by_queries else None,
        gaussian_nms=network.head_kind.startswith("OBB"),
        clip=not by_queries,
    )
    nms_iou = NO_NMS if by_queries or network.nms_free else NMS_IOU
    names = class_names(names, head.nc)
    return tried(NetworkDetector(network, names, preprocessing, nms_iou, postprocessing))


def _deploys_nms_free(head: Any, options: dict[str, Any]) -> bool:
    """v10 and 26 have two heads. This picks the one that the installed `predict` would."""
    if getattr(head, "one2one_cv2", None) is None:
        return False
    default = import_ultralytics().utils.DEFAULT_CFG.nms
    return head.cv2 is None or options.get("nms", default) is False
