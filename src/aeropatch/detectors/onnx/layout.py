"""How an ONNX model's output holds its boxes, and the card that `export` stores with it."""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from aeropatch.detectors.geometry import relative_to_xyxy, xywh_to_xyxy, xyxy_to_xywh
from aeropatch.detectors.postprocessing import Postprocessing
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import NMS_IOU, Candidates
from aeropatch.schema import Record

CARD_KEY = "aeropatch"
CARD_VERSION = 1
Layout = Literal["yolov5", "yolov8", "final", "rtdetr"]
"""yolov5: (B, N, xywh + objectness + classes). yolov8: (B, xywh + classes [+ angle], N).
final: (B, N, xyxy + score + label), or xywh with an angle last. rtdetr: the same in relative xywh.
"""


class OnnxCard(Record):
    format_version: int = CARD_VERSION
    layout: Layout
    class_names: Annotated[tuple[str, ...], Field(min_length=1, max_length=10_000)]
    preprocessing: Preprocessing
    postprocessing: Postprocessing = Field(default_factory=Postprocessing)
    nms_iou: Annotated[float, Field(gt=0, le=1)] = NMS_IOU
    oriented: bool = False
    every_class: bool = False
    class_boxes: bool = False
    """Whether a second output, (B, N, classes, xyxy), gives each class its own box."""

    def decode(self, outputs: Sequence[Tensor], images: Tensor) -> Candidates:
        rows = outputs[0].mT if self.layout == "yolov8" else outputs[0]
        count = len(self.class_names)
        fields = {"yolov5": 5 + count, "yolov8": 4 + count}.get(self.layout, 6) + self.oriented
        if rows.ndim != 3 or rows.shape[-1] != fields:
            raise ValueError(
                f"its output of {tuple(outputs[0].shape)} does not fit {count} classes"
            )
        angles = rows[..., -1] if self.oriented else None
        xyxy = xywh_to_xyxy(rows[..., :4])
        if self.layout == "yolov5":
            return Candidates(xyxy, rows[..., 5:].logit(), rows[..., 4].logit())
        if self.layout == "yolov8":
            logits, own = rows[..., 4 : 4 + count].logit(), outputs[1] if self.class_boxes else None
            return Candidates(xyxy, logits, None, angles, self.every_class, own)
        if self.layout == "rtdetr":
            xyxy = relative_to_xyxy(rows[..., :4], images)
        elif not self.oriented:
            xyxy = rows[..., :4]
        scores = rows[..., 4:5] * (rows[..., 5:6] == torch.arange(count))
        return Candidates(xyxy, scores.logit(), angles=angles)


def encode(candidates: Candidates) -> tuple[Tensor, ...]:
    """In the yolov5 layout for a model with objectness, and otherwise in yolov8's."""
    columns = [xyxy_to_xywh(candidates.xyxy), candidates.class_logits.sigmoid()]
    if candidates.objectness_logits is not None:
        columns.insert(1, candidates.objectness_logits.sigmoid()[..., None])
        return (torch.cat(columns, dim=2),)
    if candidates.angles is not None:
        columns.append(candidates.angles[..., None])
    rows = torch.cat(columns, dim=2).transpose(1, 2)
    return (rows,) if candidates.class_xyxy is None else (rows, candidates.class_xyxy)
