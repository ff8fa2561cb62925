"""Example pictures with their boxes and scores laid over them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.metrics.outcomes import Outcome
from aeropatch.metrics.precision import MATCH_IOU, OPERATING_SCORE
from aeropatch.results.evaluation import Example, ImageRecord

MATCHED_COLOR, STRAY_COLOR = "#56b4e9", "#ffb000"
MAX_DRAWN_BOXES = 12


class DrawnBox(NamedTuple):
    """Coordinates run from 0 to 100 across the picture."""

    points: str
    x: float
    y: float
    text: str
    color: str


class Panel(NamedTuple):
    condition: str
    picture: str
    truth: str
    boxes: list[DrawnBox]
    caption: str


def panels(
    example: Example,
    image: ImageRecord,
    outcomes: Mapping[str, Outcome],
    class_names: Sequence[str],
    target_id: int,
) -> list[Panel]:
    """One for each of the example's pictures. `outcomes` are its image's, by condition."""
    left, top, side, _ = example.region
    scale, shift = (100 / side, 100 / side), (-100 * left / side, -100 * top / side)
    corners = torch.tensor(image.corners)
    truth = Boxes(corners, torch.zeros(len(corners)), oriented=True).moved(scale, shift)
    return [
        Panel(
            condition,
            picture,
            _points(truth.corners[example.object]),
            _drawn(outcomes[condition].shown().moved(scale, shift), truth, class_names, target_id),
            _caption(outcomes[condition], example.object),
        )
        for condition, picture in example.pictures.items()
    ]


def _drawn(
    found: Boxes, truth: Boxes, class_names: Sequence[str], target_id: int
) -> list[DrawnBox]:
    found = found[((found.centers > 0) & (found.centers < 100)).all(1)][:MAX_DRAWN_BOXES]
    fits = (found.iou(truth) >= MATCH_IOU).any(1) & (found.labels == target_id)
    drawn = []
    for index, label in enumerate(found.labels.tolist()):
        x, y = found.xyxy[index, :2].tolist()
        name = "" if label == target_id else f" {class_names[label]}"
        drawn.append(
            DrawnBox(
                _points(found.corners[index]),
                round(min(max(x, 1), 80), 1),
                round(max(y - 2, 9), 1),
                f"{found.confidence[index]:.2f}{name}",
                MATCHED_COLOR if fits[index] else STRAY_COLOR,
            )
        )
    return drawn


def _points(corners: Tensor) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in corners.tolist())


def _caption(outcome: Outcome, index: int) -> str:
    score = outcome.score[index]
    if score >= OPERATING_SCORE:
        return f"found, {score:.2f}"
    if outcome.centered_score[index] >= OPERATING_SCORE:
        return f"wrong box; right one {score:.2f}"
    if outcome.other_class_score[index] >= OPERATING_SCORE:
        return f"another class; own {score:.2f}"
    return f"hidden, {score:.2f}"
