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
    overlap = detections.iou(truth).numpy()
    if crowd.any():
        inside = envelope_intersection(detections.xyxy[:, None], truth.xyxy[None, crowd])
        overlap[:, crowd] = (inside / envelope_area(detections.xyxy)[:, None].clamp(1e-9)).numpy()

    close = overlap >= MATCH_IOU
    free = np.ones(len(truth), dtype=np.bool_)
    hit, excused = np.zeros((2, len(detections)), dtype=np.bool_)
    for row in np.flatnonzero(close.any(1)):
        options = close[row] & free
        if (options & ~ignored).any():
            options &= ~ignored
        if options.any():
            best = np.where(options, overlap[row], 0).argmax()
            free[best] = crowd[best]
            hit[row], excused[row] = not ignored[best], ignored[best]
    scores = detections.confidence.numpy()
    return Ranking(scores[hit], scores[~hit & ~excused], int((~ignored).sum()))
