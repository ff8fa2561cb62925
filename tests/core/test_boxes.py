import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, nms

from aeropatch.boxes import Boxes
from aeropatch.detectors import Candidates
from tests.toys import boxes_of

seeds = st.integers(0, 10_000)


def rotated(seed, count, field=60):
    rng = np.random.default_rng(seed)
    low, high = (0, 0, 5, 5, -math.pi), (field, field, 40, 40, math.pi)
    xywhr = torch.tensor(rng.uniform(low, high, (count, 5))).float()
    return Boxes.from_rotated(xywhr, torch.zeros(count), torch.tensor(rng.random(count)).float())


@given(seeds)
def test_upright_iou_matches_torchvision(seed):
    one, other = (
        Boxes.from_xyxy(b.xyxy, b.labels) for b in (rotated(seed, 6), rotated(seed + 1, 5))
    )
    torch.testing.assert_close(one.iou(other), box_iou(one.xyxy, other.xyxy))


@given(seeds)
def test_rotated_iou_matches_counting_points(seed):
    one, other = rotated(seed, 3), rotated(seed + 1, 3)
    points = torch.cartesian_prod(*[torch.arange(-30, 90, 0.5)] * 2)
    first, second = one.contains(points)[:, None], other.contains(points)[None]
    counted = (first & second).sum(2) / (first | second).sum(2)
    torch.testing.assert_close(one.iou(other), counted, atol=0.04, rtol=0)


def test_a_square_and_its_diamond_share_an_octagon():
    both = Boxes.from_rotated(
        torch.tensor([[0, 0, 2, 2, 0], [0, 0, 2, 2, math.pi / 4]]), torch.zeros(2)
    )
    assert both.iou(both)[0, 1] == pytest.approx(1 / math.sqrt(2), abs=1e-5)


@given(seeds)
def test_contains_matches_shapely(seed):
    boxes, points = rotated(seed, 4), rotated(seed + 1, 30).centers
    outlines = shapely.polygons(boxes.corners.numpy())[:, None]
    assert (
        boxes.contains(points).numpy() == shapely.contains_xy(outlines, *points.T.numpy())
    ).all()


@given(seeds)
def test_oriented_nms_of_upright_boxes_matches_torchvision(seed):
    drawn = rotated(seed, 25)
    upright = Boxes.from_xyxy(drawn.xyxy, drawn.labels, drawn.scores)
    kept = Boxes(upright.corners, upright.labels, upright.scores, oriented=True).suppressed(0.45)
    assert kept.scores.tolist() == drawn.scores[nms(drawn.xyxy, drawn.scores, 0.45)].tolist()


def test_neighborhoods_miss_no_overlap_and_skip_most_pairs():
    one, other = rotated(0, 1500, field=4000), rotated(1, 1500, field=4000)
    compared = torch.zeros(1500, 1500, dtype=torch.bool)
    for rows, columns in one.neighborhoods(other):
        compared[rows[:, None], columns] = True
    assert compared[box_iou(one.xyxy, other.xyxy) > 0].all()
    assert compared.float().mean() < 0.3


def test_nms_keeps_classes_apart():
    boxes = boxes_of([[0, 0, 9, 9]] * 3, [0.9, 0.8, 0.7], [0, 0, 1])
    assert boxes.suppressed(0.45).labels.tolist() == [0, 1]


@given(st.floats(-12, 12), st.floats(-12, 12))
def test_log_odds_is_the_logit_of_the_score(objectness, class_logit):
    logits = torch.tensor([[[class_logit]]]).double(), torch.tensor([[objectness]]).double()
    candidates = Candidates(torch.zeros(1, 1, 4), *logits)
    torch.testing.assert_close(candidates.log_odds(0), candidates.scores[..., 0].logit())
