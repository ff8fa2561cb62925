from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from aeropatch import load_detector
from aeropatch.detectors import Candidates
from aeropatch.hardware import default_device
from aeropatch.printing.palette import default_palette
from aeropatch.scenes import generate_scenes
from aeropatch.search import starts
from aeropatch.search.artwork import artworks_for
from aeropatch.search.capacity import fitted_count, window_bytes
from aeropatch.search.contender import Contender
from aeropatch.search.front import SHOWINGS, Front, Problem
from aeropatch.search.losses import Outrank
from aeropatch.search.recipes import recipe_for
from aeropatch.search.step import Stepper
from aeropatch.search.victim import Victim
from aeropatch.target import Target
from aeropatch.threat import THREATS
from tests.toys import RedSquareDetector

AIRCRAFT = Target("aircraft", 0, 0)


class NoReadsBack(TorchDispatchMode):
    """Refuses each operation for which a host would have to wait on a GPU's values."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        if operation is torch.ops.aten.index.Tensor:
            assert all(one is None or one.dtype != torch.bool for one in args[1])
        else:
            assert not waits & set(operation.tags), operation
        return operation(*args, **kwargs or {})


def problem_of(goal="ap", threat="on"):
    samples = generate_scenes(4, 1).samples
    victims, recipe = [Victim.of(load_detector(None), AIRCRAFT)], recipe_for("search", goal)
    return Problem(samples, samples, victims, THREATS[threat], recipe, goal, default_palette(), 0)


def test_the_guard_against_reading_back_catches_a_read():
    for read in (float, torch.nonzero, lambda values: values[values > 0]):
        with pytest.raises(AssertionError), NoReadsBack():
            read(torch.ones(1))


@pytest.mark.parametrize(
    ("goal", "threat"), [("ap", "on"), ("hide", "beside"), ("ap", "on-anywhere")]
)
def test_a_step_reads_no_value_back_from_the_device(goal, threat, monkeypatch):
    problem, rng = problem_of(goal, threat), np.random.default_rng(0)
    stepper = Stepper(problem, [Front(problem, problem.victims[0])])
    colors = [starts.noise(size, (), rng) for size in problem.color_sizes(3)]
    contender = Contender(artworks_for(problem.threat, colors, rng), problem.recipe)
    with NoReadsBack(), monkeypatch.context() as copies:
        for name in ("cpu", "numpy", "tolist"):  # On a CPU these dispatch nothing.
            copies.setattr(torch.Tensor, name, None)
        stepper.learn(*stepper.pull(stepper.turn(contender, step=1, progress=0)))
    assert not torch.equal(contender.variables[0], colors[0].to(default_device()))


@pytest.mark.parametrize("room", [8, 2])
def test_staged_batches_are_shown_again_only_while_they_fit_in_memory(room, monkeypatch):
    problem, rng = problem_of(), np.random.default_rng(0)
    front = Front(problem, problem.victims[0])
    monkeypatch.setattr("aeropatch.search.front.KEPT_BYTES", room * front.draw(rng).pixel_bytes)
    dealt = [front.deal(rng) for _ in range(40 * SHOWINGS)]
    born = {batch: order for order, batch in enumerate(dict.fromkeys(dealt))}
    orders = np.array([born[batch] for batch in dealt])
    assert (np.maximum.accumulate(orders) - orders).max() <= room
    assert len(born) in (range(40, 41 + SHOWINGS) if room >= SHOWINGS else [len(dealt)])


def test_a_batch_shown_again_keeps_nothing_of_the_last_patch():
    problem = problem_of()
    batch = Front(problem, problem.victims[0]).draw(np.random.default_rng(0))
    black, white = (torch.full((3, 50, 50), level, device=default_device()) for level in (0.0, 1.0))
    first, other, again = (batch.render([texture]) for texture in (black, white, black))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_a_windows_memory_counts_what_is_saved_for_it_and_not_the_weights():
    class Squaring(RedSquareDetector):
        weights = torch.ones(3, 64, 64, device=default_device())

        def candidates(self, images):
            return super().candidates(images.square() * self.weights)

    plain, squaring = (Victim.of(kind(), AIRCRAFT) for kind in (RedSquareDetector, Squaring))
    assert window_bytes(squaring, 64) - window_bytes(plain, 64) == 3 * 64 * 64 * 4


@pytest.mark.parametrize(("free_mb", "count"), [(80_000, 64), (4_000, 10), (50, 1)])
def test_a_batch_fits_the_free_memory(free_mb, count):
    assert fitted_count(64, each_bytes=100_000_000, free_bytes=free_mb * 1_000_000) == count


def test_a_crowd_of_decoys_does_not_hide_the_right_box_from_the_loss():
    target = torch.tensor([[[0.0, 0, 60, 60]]])
    decoys = torch.tensor([25.0, 25, 35, 35]).expand(1, 200, 4)
    logits = torch.cat([torch.full((1, 200, 1), 3.0), torch.ones(1, 1, 1)], 1).requires_grad_()
    batch = SimpleNamespace(targets=target, zones=target, objects=target, present=torch.ones(1, 1))
    Outrank()(Candidates(torch.cat([decoys, target], 1), logits), 0, batch).backward()
    assert logits.grad[0, -1] > 0 > logits.grad[0, :-1].sum()


def test_a_contender_saved_with_its_choice_of_loss_is_restored():
    def contender(level):
        colors, rng = [torch.full((3, 50, 50), level)], np.random.default_rng(0)
        return Contender(artworks_for(THREATS["on"], colors, rng), recipe_for("search", "ap"))

    resumed = contender(0.0)
    resumed.restore(contender(1.0).state() | {"loss_index": 0})
    assert resumed.pictures()[0].min() == 255
