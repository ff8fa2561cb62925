"""The one matcher of detections to ground truth, by COCO's rules."""

import numpy as np
from numpy.typing import NDArray

from aeropatch.boxes import Boxes, envelope_area, envelope_intersection
from aeropatch.metrics.precision import MATCH_IOU, Ranking


def match(detections: Boxes, truth: Boxes, crowd: NDArray[np.bool_] | None = None) -> Ranking:
    """Sort one class's detections in one image into hits and false alarms.

    Best score first, each takes the free object it overlaps most. A detection that finds only an
    ignored object, or lies mostly inside a `crowd` region, counts as neither.
    """
    detections = detections.by_score()
    ignored = truth.ignored.numpy()
    crowd = np.zeros_like(ignored) if crowd is None else crowd
    free = np.ones(len(truth), dtype=np.bool_)
    hit, excused = np.zeros((2, len(detections)), dtype=np.bool_)
    for row, column in _close_pairs(detections, truth, crowd):
        if free[column] and not (hit[row] or excused[row]):
            free[column] = crowd[column]
            hit[row], excused[row] = not ignored[column], ignored[column]
    scores = detections.confidence.numpy()
    return Ranking(scores[hit], scores[~hit & ~excused], int((~ignored).sum()))


def _close_pairs(detections: Boxes, truth: Boxes, crowd: NDArray[np.bool_]) -> list[list[int]]:
    """Detection and object indices, in the order in which each detection prefers its objects."""
    pairs, overlaps = [np.zeros((0, 2), dtype=np.int64)], [np.zeros(0, dtype=np.float32)]
    for rows, columns in detections.neighborhoods(truth):
        found, near = detections[rows], truth[columns]
        overlap, regions = found.iou(near).numpy(), crowd[columns.numpy()]
        if regions.any():
            inside = envelope_intersection(found.xyxy[:, None], near.xyxy[None, regions])
            overlap[:, regions] = (inside / envelope_area(found.xyxy)[:, None].clamp(1e-9)).numpy()
        row, column = np.nonzero(overlap >= MATCH_IOU)
        pairs.append(np.stack([rows.numpy()[row], columns.numpy()[column]], axis=1))
        overlaps.append(overlap[row, column])
    close = np.concatenate(pairs)
    ignored = truth.ignored.numpy()[close[:, 1]]
    order = np.lexsort((-close[:, 1], -np.concatenate(overlaps), ignored, close[:, 0]))
    ordered: list[list[int]] = close[order].tolist()
    return ordered
