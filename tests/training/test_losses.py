from dataclasses import replace

import pytest
import torch

from aeropatch.boxes import Boxes
from aeropatch.detectors.protocol import Candidates
from aeropatch.training.losses import assign, label_loss

OBJECT = [40.0, 40.0, 80.0, 70.0]


def truth_of(*boxes, labels=None):
    return Boxes.from_xyxy(torch.tensor(boxes), torch.tensor(labels or [0] * len(boxes)))


def grid_boxes():
    centers = torch.cartesian_prod(*[torch.arange(8.0, 128, 16)] * 2)
    return torch.cat([centers - 12, centers + 12], dim=1)[None]


def descend(make_candidates, weights, truth, steps=120, rate=0.3):
    """Lowers the loss with every candidate free to move, so that only the loss is on trial."""
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in weights], rate)
    for _ in range(steps):
        optimizer.zero_grad()
        label_loss(make_candidates(*weights), [truth]).backward()
        optimizer.step()
    return make_candidates(*weights).detections(0.4)[0]


@pytest.mark.parametrize("with_objectness", [False, True])
def test_the_minimum_is_one_confident_detection_for_each_object(with_objectness):
    truth = truth_of(OBJECT, [90.0, 5.0, 110.0, 35.0], labels=[1, 0])
    weights = [grid_boxes(), torch.zeros(1, 64, 2)] + [torch.zeros(1, 64)] * with_objectness
    found = descend(Candidates, weights, truth)
    overlap, owners = found.iou(truth).max(1)
    assert sorted(owners.tolist()) == [0, 1]
    assert overlap.min() > 0.9
    assert found.scores.min() > 0.8
    assert found.labels.tolist() == truth.labels[owners].tolist()


def test_many_candidates_with_the_same_good_box_are_all_made_confident():
    xyxy, logits = torch.tensor(OBJECT).expand(1, 50, 4), torch.zeros(1, 50, 1, requires_grad=True)
    label_loss(Candidates(xyxy, logits), [truth_of(OBJECT)]).backward()
    assert (logits.grad < 0).all()


def test_oriented_candidates_learn_the_heading_that_envelopes_cannot_tell():
    truth = Boxes.from_rotated(torch.tensor([[60.0, 60, 50, 16, -0.7]]), torch.tensor([0]))
    weights = [torch.tensor([[[36.0, 51, 84, 69]]]), torch.zeros(1, 1, 1), torch.full((1, 1), 0.1)]
    found = descend(
        lambda *parts: Candidates(*parts[:2], None, parts[2]), weights, truth, rate=0.05
    )
    assert found.iou(truth).item() > 0.8


def test_candidates_inside_an_ignored_region_get_no_gradient():
    xyxy, logits = grid_boxes(), torch.zeros(1, 64, 1, requires_grad=True)
    region = replace(truth_of([-10.0, -10, 64, 140], labels=[-1]), ignore=torch.tensor([True]))
    label_loss(Candidates(xyxy, logits), [region]).backward()
    inside = (xyxy[..., 0] + xyxy[..., 2]) / 2 < 64
    assert (logits.grad[inside] == 0).all()
    assert (logits.grad[~inside] > 0).all()


def test_an_object_that_no_candidate_touches_takes_the_nearest():
    xyxy = grid_boxes()
    assignment = assign(Candidates(xyxy, torch.zeros(1, 64, 1)), [truth_of([140.0, 6, 144, 10])])
    assert [108, -4, 132, 20] in xyxy[0, assignment.slots].tolist()


def test_a_batch_without_objects_only_lowers_scores():
    logits = torch.zeros(1, 64, 1, requires_grad=True)
    label_loss(Candidates(grid_boxes(), logits), [Boxes.empty()]).backward()
    assert (logits.grad > 0).all()
