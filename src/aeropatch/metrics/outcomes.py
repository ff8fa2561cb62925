"""What a detector made of one image: everything that the figures are derived from."""

from typing import Annotated, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.metrics.matching import match
from aeropatch.metrics.precision import MATCH_IOU, OPERATING_SCORE, Ranking
from aeropatch.sample import Labels
from aeropatch.schema import Record

SHOWN_SCORE = 0.25
"""Boxes are saved from this score up; below it, only their scores."""


def _rounded(values: Any) -> NDArray[np.float64]:
    return np.asarray(values, dtype=np.float64).round(7)


Values = Annotated[
    NDArray[np.float32],
    PlainValidator(lambda values: _rounded(values).astype(np.float32)),
    PlainSerializer(lambda values: _rounded(values).tolist()),
]
"""An array in memory and a list in JSON, equal before and after saving."""


class Matches(Record):
    """A `Ranking` that can be saved."""

    hits: Values
    false_alarms: Values
    objects: int

    @classmethod
    def of(cls, ranking: Ranking) -> Self:
        return cls(**ranking._asdict())

    @property
    def ranking(self) -> Ranking:
        return Ranking(self.hits, self.false_alarms, self.objects)


class Outcome(Record):
    """One image under one condition. Per-object arrays follow the image's counted objects."""

    against_labels: Matches
    against_clean: Matches
    """With the confident clean detections as truth."""
    score: Values
    """Per object: the best score among detections that overlap it by IoU 0.5."""
    centered_score: Values
    """Per object: the best score among detections centered inside it."""
    other_class_score: Values
    """The same for detections of any other class."""
    boxes: Values
    """(n, 10): eight corner coordinates, score and class of each detection worth showing."""
    oriented: bool = False

    def shown(self) -> Boxes:
        rows = torch.tensor(self.boxes).reshape(-1, 10)
        corners = rows[:, :8].reshape(-1, 4, 2)
        return Boxes(corners, rows[:, 9].long(), rows[:, 8], oriented=self.oriented)


def judge(detections: Boxes, labels: Labels, class_id: int, clean: Outcome | None) -> Outcome:
    """`labels` hold the target class only; `class_id` is the detector's index for it."""
    truth, own = labels.boxes, detections[detections.labels == class_id]
    counted, others = truth[~truth.ignored], detections[detections.labels != class_id]
    reference = clean.shown() if clean else detections
    confident = (reference.labels == class_id) & (reference.confidence >= OPERATING_SCORE)
    shown = detections[detections.confidence >= SHOWN_SCORE]
    columns = [shown.corners.flatten(1), shown.confidence[:, None], shown.labels[:, None]]
    score, centered_score = best_scores(counted, own)
    return Outcome(
        against_labels=Matches.of(match(own, truth, labels.crowd)),
        against_clean=Matches.of(match(own, reference[confident])),
        score=score.numpy(),
        centered_score=centered_score.numpy(),
        other_class_score=best_scores(counted, others)[1].numpy(),
        boxes=torch.cat(columns, dim=1).numpy(),
        oriented=detections.oriented,
    )


def best_scores(objects: Boxes, detections: Boxes) -> tuple[Tensor, Tensor]:
    """For each object, the best score that overlaps it and the best centered in it; else 0."""
    overlapping, centered = torch.zeros(2, len(objects))
    for rows, columns in objects.neighborhoods(detections):
        near, scores = detections[columns], detections.confidence[columns]
        overlapping[rows] = ((objects[rows].iou(near) >= MATCH_IOU) * scores).amax(1)
        centered[rows] = (objects[rows].contains(near.centers) * scores).amax(1)
    return overlapping, centered
