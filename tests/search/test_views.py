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
    windows = Windows([sample_of(boxes_of([box]), (256, 256))], victim, THREATS[threat], 0, 64)
    assert all(view.scored.sum() == 1 for view in windows.take(200, np.random.default_rng(0)))
