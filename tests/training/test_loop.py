import os
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

from aeropatch.errors import InputError
from aeropatch.training import loop
from aeropatch.training.loop import Objective, Schedule, fit
from tests.training import toy

OBJECTIVE = Objective(toy.batch, toy.loss, toy.score)
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def assert_same_weights(first, second, **tolerances):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), **tolerances)


def killed_at(last_step, batches=toy.batch):
    def until_killed(step):
        if step == last_step:
            raise KeyboardInterrupt
        return batches(step)

    return until_killed


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a step takes one second, and a validation three."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def taking(seconds, work):
        def timed(argument):
            clock.now += seconds
            return work(argument)

        return timed

    clock.objective = Objective(taking(1, toy.batch), toy.loss, taking(3, toy.score))
    return clock


def test_it_learns_and_leaves_the_given_network_and_the_global_seed_alone():
    network = toy.network()
    random_state = torch.get_rng_state()
    outcome = fit(network, OBJECTIVE, Schedule(0.03, steps=120))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert toy.score(outcome.network) > -0.01 > toy.score(network)
    assert_same_weights(network, toy.network(), rtol=0, atol=0)


def test_it_keeps_the_best_weights_not_the_last():
    seen = []

    def peaking(network):
        seen.append(toy.score(network))
        return [0.2, 0.9, 0.5][len(seen) - 1]

    outcome = fit(toy.network(), replace(OBJECTIVE, score=peaking), Schedule(0.003, steps=150))
    assert outcome.history.best.step == 100
    assert toy.score(outcome.network) == seen[1] != seen[2]


def test_starting_weights_that_compete_are_kept_when_training_only_harms():
    objective = replace(OBJECTIVE, loss=lambda *arguments: -toy.loss(*arguments))
    outcome = fit(toy.network(), objective, Schedule(0.03, steps=10, score_start=True))
    assert_same_weights(outcome.network, toy.network(), rtol=0, atol=0)


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path):
    schedule, checkpoint = Schedule(0.01, steps=80), tmp_path / "checkpoint"
    with pytest.raises(KeyboardInterrupt):
        fit(
            toy.network(dropout=0.2),
            replace(OBJECTIVE, batches=killed_at(65)),
            schedule,
            checkpoint,
        )
    never_restarts = replace(OBJECTIVE, batches=killed_at(0))
    resumed = fit(toy.network(dropout=0.2), never_restarts, schedule, checkpoint)
    unbroken = fit(toy.network(dropout=0.2), OBJECTIVE, schedule)
    assert_same_weights(resumed.network, unbroken.network, rtol=0, atol=0)


def test_seconds_cover_validation(clock):
    history = fit(toy.network(), clock.objective, Schedule(0.01, seconds=200)).history
    assert 198 <= clock.now <= 200
    assert history.steps == clock.now - 3 * len(history.validations)


def test_time_spent_before_a_kill_counts_but_time_in_between_does_not(clock, tmp_path):
    schedule, checkpoint = Schedule(0.01, seconds=200), tmp_path / "checkpoint"
    doomed = replace(clock.objective, batches=killed_at(130, clock.objective.batches))
    with pytest.raises(KeyboardInterrupt):
        fit(toy.network(), doomed, schedule, checkpoint)
    spent, clock.now = clock.now, 10_000
    fit(toy.network(), clock.objective, schedule, checkpoint)
    assert 198 <= spent + clock.now - 10_000 <= 200 + loop.CHECKPOINT_EVERY_S


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"half a file")
    with pytest.raises(InputError, match=r"checkpoint.*damaged"):
        fit(toy.network(), OBJECTIVE, Schedule(0.01, steps=2), tmp_path / "checkpoint")


def test_a_nan_stops_the_run_and_costs_no_earlier_progress():
    poisoned = replace(OBJECTIVE, batches=lambda step: toy.batch(step) / (step != 30))
    outcome = fit(toy.network(), poisoned, Schedule(0.03, steps=100))
    assert outcome.diverged
    assert outcome.history.steps == 30
    assert toy.score(outcome.network) > toy.score(toy.network())


def test_two_processes_equal_one_that_sees_both_batches(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared = os.environ | group | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": LOOPBACK}
    command = [sys.executable, toy.__file__, tmp_path]
    processes = [subprocess.Popen(command, env=shared | {"RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

    def both(network, step):
        losses = [toy.loss_with_an_idle_layer(network, toy.batch(step, n), n) for n in (0, 1)]
        return sum(losses) / 2

    alone = fit(toy.network(), Objective(int, both, toy.score), Schedule(0.02, steps=10))
    for rank in "01":
        weights = safetensors.torch.load_file(tmp_path / f"weights{rank}")
        torch.testing.assert_close(weights, dict(alone.network.state_dict()))
    assert [path.name for path in tmp_path.glob("state*")] == ["state0"]
