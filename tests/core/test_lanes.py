import threading
from contextlib import suppress
from dataclasses import replace

import pytest
import torch

from aeropatch import (
    EvaluationSettings,
    SearchSettings,
    defend,
    detect,
    evaluate,
    load_detector,
    optimize,
)
from aeropatch.detectors.network import NetworkDetector
from aeropatch.hardening.lessons import Lessons
from aeropatch.lanes import is_reentrant, opened_lanes
from aeropatch.patch import blank_patch
from aeropatch.scenes import generate_scenes
from aeropatch.target import Target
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


def test_waiting_items_are_dropped_when_the_caller_stops():
    begun, release = [], threading.Event()

    def work(item):
        begun.append(item)
        release.wait(60 if item else 0)

    with suppress(KeyboardInterrupt), opened_lanes(True) as lanes:
        next(lanes.map(work, range(20), rounds=5))
        waiting = lanes.pool.submit(int)
        waiting.add_done_callback(lambda _: release.set())
        raise KeyboardInterrupt
    assert waiting.cancelled()
    assert len(begun) <= 3


def test_a_scene_that_is_read_in_tiles_keeps_to_one_lane(monkeypatch):
    monkeypatch.setattr("aeropatch.inference.MAX_LANE_PIXELS", 128 * 128)
    squares, detector = red_squares(3), Watched(reentrant=True)
    detect(squares.subset(replace(one, tile_px=128) for one in squares.samples), detector)
    assert detector.threads == {threading.current_thread().name}


def test_a_users_subclass_of_a_reentrant_detector_must_opt_in():
    class Mine(NetworkDetector):
        pass

    ours = load_detector(None)
    mine = Mine(ours.network, ours.class_names, ours.preprocessing)
    assert not is_reentrant(mine)
    mine.reentrant = True
    assert is_reentrant(mine)


def test_lessons_made_ahead_repeat_exactly_and_their_riders_still_climb():
    scenes, detector = generate_scenes(6, 31, 224), load_detector(None)

    def last_lesson():
        with opened_lanes(True) as lanes:
            given = scenes.samples, detector, Target("aircraft", 0, 0), [THREATS["on"]]
            lessons = Lessons(*given, crops=4, seed=0, lanes=lanes)
            for step in range(12):
                lesson = lessons.prepare(step, lambda: detector)
                if lesson.patched.requires_grad:
                    (lesson.patched[:, 0] - lesson.patched[:, 2]).sum().backward()
        return lesson

    first, again = last_lesson(), last_lesson()
    assert torch.equal(first.patched, again.patched)
    red, _, blue = torch.stack([t.mean((1, 2)) for t in first.textures if t.requires_grad]).mean(0)
    assert red - blue > 0.2
