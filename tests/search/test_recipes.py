import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.detectors import Candidates
from aeropatch.patch import blank_patch
from aeropatch.search.artwork import Artwork
from aeropatch.search.contender import Contender
from aeropatch.search.losses import highest_objectness, mean_objectness
from aeropatch.search.penalties import non_printability, total_variation
from aeropatch.search.plan import plan_for
from aeropatch.search.recipes import AP_PA, DU, recipe_for
from aeropatch.threat import THREATS


def contender(recipe, colors):
    threat = THREATS["on"]
    blank, rng = blank_patch(threat).pieces[0], np.random.default_rng(0)
    return Contender([Artwork(colors, blank, threat.pieces[0], threat, rng)], recipe)


def test_the_papers_losses_on_a_case_worked_on_paper():
    # The second box falls to NMS and the last to the threshold.
    xyxy = torch.tensor([[[0.0, 0, 9, 9], [0, 0, 9, 8], [20, 0, 29, 9], [40, 0, 49, 9]]])
    candidates = Candidates(
        xyxy, torch.full((1, 4, 1), 30.0), torch.tensor([[0.9, 0.8, 0.5, 0.3]]).logit()
    )
    assert mean_objectness(candidates, 0, None) == pytest.approx(0.7)
    assert highest_objectness(candidates, 0, None) == pytest.approx(0.9)


def test_penalties_on_a_case_worked_on_paper():
    corner = torch.tensor([[1.0, 0], [0, 0]]).expand(3, 2, 2)
    assert total_variation(corner) == pytest.approx(math.sqrt(2) / 4, abs=1e-3)
    palette = torch.tensor([[0.0, 0, 0], [1, 1, 0.4]])
    assert non_printability(corner, palette) == pytest.approx(0.6 / 12, abs=1e-3)


def test_weighted_tv_has_the_papers_floor():
    black = torch.zeros(3, 50, 50)
    _, penalty = contender(AP_PA, black).gradients([black], palette=torch.zeros(1, 3))
    assert penalty.item() == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize("recipe", [AP_PA, DU])
def test_updates_match_torch_adam(recipe):
    ours, theirs = contender(recipe, torch.full((3, 50, 50), 0.5)), torch.full((3, 50, 50), 0.5)
    optimizer = torch.optim.Adam([theirs], lr=0.03, amsgrad=recipe is AP_PA)
    for step in range(10):
        theirs.grad = torch.randn(3, 50, 50) / 10**step
        ours.update([theirs.grad], 0)
        optimizer.step()
    torch.testing.assert_close(ours.variables[0].detach(), theirs)


def test_the_plateau_schedule_matches_torch():
    ours, optimizer = (
        contender(AP_PA, torch.zeros(3, 50, 50)),
        torch.optim.SGD([torch.zeros(1)], 0.03),
    )
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=50)
    for loss in [*np.linspace(1, 0.5, 20), *[0.6] * 110]:
        ours.end_epoch(loss)
        theirs.step(loss)
        assert ours.rate == pytest.approx(optimizer.param_groups[0]["lr"])
    assert ours.rate == pytest.approx(0.0003)


@given(st.integers(0, 100_000), st.sampled_from(["ap", "hide"]))
def test_every_plan_ends_with_one_validated_contender(steps, goal):
    stops = plan_for(recipe_for("search", goal), steps).stops
    assert stops[-1] == (1, 1)
    assert list(stops) == sorted(stops, key=lambda stop: (stop[0], -stop[1]))
