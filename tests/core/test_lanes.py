import threading

import pytest
import torch

from aeropatch import EvaluationSettings, SearchSettings, defend, evaluate, load_detector, optimize
from aeropatch.lanes import is_reentrant, opened_lanes
from aeropatch.patch import blank_patch
from aeropatch.scenes import generate_scenes
from aeropatch.threat import THREATS
from tests.toys import RedSquareDetector, red_squares

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU has one lane")


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


class Watched(RedSquareDetector):
    def __init__(self, reentrant):
        self.reentrant, self.threads = reentrant, set()

    def candidates(self, images):
        self.threads.add(threading.current_thread().name)
        return super().candidates(images)


def test_two_items_run_at_once_each_on_half_of_the_threads():
    meeting = threading.Barrier(2, timeout=60)

    def work(item):
        meeting.wait()
        return item, torch.get_num_threads()

    with opened_lanes(True) as lanes:
        assert list(lanes.map(work, range(4))) == [(item, 1) for item in range(4)]
    assert torch.get_num_threads() == 2


def test_an_item_is_taken_after_the_result_two_before_it():
    dealt_with = []
    with opened_lanes(True) as lanes:
        for result in lanes.map(int, (len(dealt_with) for _ in range(6))):
            dealt_with.append(result)
    assert dealt_with == [0, 0, 1, 2, 3, 4]


def test_an_error_in_a_lane_reaches_the_caller_and_gives_the_threads_back():
    with pytest.raises(ZeroDivisionError), opened_lanes(True) as lanes:
        list(lanes.map(lambda item: 1 / item, [1, 0, 2]))
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("reentrant", [False, True])
def test_only_a_detector_that_says_so_is_called_from_other_threads(reentrant):
    detector = Watched(reentrant)
    patch = optimize(red_squares(), detector, SearchSettings(steps=4))
    evaluate(red_squares(4), detector, patch)
    assert (detector.threads != {threading.current_thread().name}) == reentrant


def test_a_users_defense_keeps_a_detector_in_one_lane():
    detector = load_detector(None)
    assert is_reentrant(defend(detector, ["jpeg", "median", "lgs"]))
    assert not is_reentrant(defend(detector, ["jpeg", torch.clone]))


def test_a_search_in_lanes_repeats_exactly_and_finds_the_optimum():
    settings = SearchSettings(steps=40, goal="hide")
    first, again = (optimize(red_squares(), Watched(True), settings) for _ in range(2))
    assert first.fingerprint == again.fingerprint
    red, green, *_ = first.pieces[0].mean((0, 1))
    assert green > red + 75


def test_lanes_leave_an_evaluation_as_it_is():
    scenes, patch = generate_scenes(5, 2), blank_patch(THREATS["on"])

    def evaluated(threads):
        torch.set_num_threads(threads)
        evaluation = evaluate(scenes, None, patch, EvaluationSettings(target="aircraft"))
        return evaluation.model_dump_json(exclude={"hardware"})

    assert evaluated(2) == evaluated(1)
