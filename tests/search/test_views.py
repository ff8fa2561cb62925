import numpy as np
import pytest

from aeropatch.search.victim import Victim
from aeropatch.search.views import Windows
from aeropatch.target import Target
from aeropatch.threat import THREATS
from tests.toys import RedSquareDetector, boxes_of, sample_of


@pytest.mark.parametrize("threat", ["on", "beside"])
@pytest.mark.parametrize("box", [(0, 0, 6, 6), (250, 250, 256, 256), (-4, 100, 3, 106)])
def test_a_small_object_at_the_edge_stays_in_its_window(box, threat):
    victim = Victim.of(RedSquareDetector(), Target("square", 0, 0))
    windows = Windows(
        [sample_of(boxes_of([box]), (256, 256))], victim, THREATS[threat], 0, {64: 200}
    )
    assert all(view.scored.sum() == 1 for view in windows.take(np.random.default_rng(0)))


def test_an_object_that_the_usual_window_would_cut_gets_a_wide_one_as_often_as_it_occurs():
    victim, rng = Victim.of(RedSquareDetector(), Target("square", 0, 0)), np.random.default_rng(0)
    small = [(x, 40, x + 20, 60) for x in (40, 140, 240)]
    sample = sample_of(boxes_of([*small, (200, 200, 280, 280)]), (400, 400))
    windows = Windows([sample], victim, THREATS["on"], 0, {64: 4, 128: 2})
    batches = [windows.take(rng) for _ in range(400)]
    assert {(len(views), *{view.side_px for view in views}) for views in batches} == {
        (4, 64),
        (2, 128),
    }
    assert np.mean([len(views) == 2 for views in batches]) == pytest.approx(0.25, abs=0.06)
    for view in (view for views in batches for view in views):
        assert (
            0 <= view.corners[view.scored].min() < view.corners[view.scored].max() <= view.side_px
        )
