from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli, kl_divergence

from aeropatch.detectors import Candidates, load_detector
from aeropatch.evaluation.measure import Trial
from aeropatch.hardening import squad
from aeropatch.hardening.distillation import (
    MIN_MASS,
    TEMPERATURE,
    distillation_loss,
    has_fixed_candidates,
)
from aeropatch.hardening.lessons import Lessons
from aeropatch.jobs.harden import fine_tune
from aeropatch.jobs.optimize import optimize
from aeropatch.jobs.sparring import Sparring, open_splits
from aeropatch.results.evaluation import scoreboard
from aeropatch.scenes import generate_scenes
from aeropatch.search.recipes import recipe_for
from aeropatch.settings.hardening import HardenSettings
from aeropatch.settings.search import SearchSettings
from aeropatch.target import Target
from aeropatch.threat import THREATS
from aeropatch.training.validation import mean_ap50

AIRCRAFT = Target("aircraft", 0, 0)


@pytest.fixture(scope="module")
def scenes():
    return generate_scenes(24, seed=31, size_px=224)


@pytest.fixture(scope="module")
def detector():
    return load_detector(None)


def lessons_of(scenes, detector, threat="on"):
    return Lessons(scenes.samples[:6], detector, AIRCRAFT, [THREATS[threat]], crops=8, seed=0)


def test_a_fresh_search_does_less_harm_and_an_unlabelled_class_is_kept(scenes, detector, tmp_path):
    only_aircraft = scenes.subset(replace(s, labels=s.labels.of_class(0)) for s in scenes.samples)
    settings, test = HardenSettings(steps=100, crops=8), generate_scenes(12, seed=32, size_px=256)
    splits = open_splits((only_aircraft, None, test), detector, settings)
    fine_tune(Sparring(splits, detector, settings), "teacher", tmp_path / "model")
    hardened = load_detector(tmp_path / "model")

    def attacked_ap50(model):
        patch = optimize(only_aircraft, model, SearchSettings(steps=50, seed=5))
        trial = Trial(model, AIRCRAFT, THREATS["on"], 5)
        found = trial.measure(test.samples, {"patch": patch})
        images = [trial.describe(sample) for sample in test.samples]
        return scoreboard(images, found["patch"], found["clean"]).value("ap50")

    before, after = attacked_ap50(detector), attacked_ap50(hardened)
    assert before < 0.8
    assert after > (before + 1) / 2
    assert test.object_counts()["car"] > 10
    assert mean_ap50(hardened, test.samples) > mean_ap50(detector, test.samples) - 0.02


@pytest.mark.parametrize("threat", ["on", "around", "on-shaped"])
def test_a_lesson_differs_from_its_clean_twin_only_under_patches(scenes, detector, threat):
    lesson = lessons_of(scenes, detector, threat).prepare(0, lambda: detector)
    changed = (lesson.patched != lesson.clean).any(1, keepdim=True)
    covered = lesson.coverage()
    assert changed[covered > 0.5].float().mean() > 0.99
    assert not changed[covered == 0].any()
    assert 0 < covered.mean() < 0.1


def test_a_rare_target_still_fills_the_lessons(scenes, detector):
    cars = [replace(sample, labels=sample.labels.of_class(1)) for sample in scenes.samples[1:]]
    lessons = Lessons(
        [scenes.samples[0], *cars], detector, AIRCRAFT, [THREATS["on"]], crops=4, seed=0
    )
    truths = [lessons.prepare(step, lambda: detector).truth[0] for step in range(10)]
    assert sum(bool((~truth.ignored).any()) for truth in truths) >= 5
    assert all((truth.labels == 0).all() for truth in truths)


def test_riders_climb_the_loss_that_was_backpropagated(scenes, detector):
    lessons = lessons_of(scenes, detector)
    riders = lessons._adversary._squads[0].riders
    for step in range(16):
        patched = lessons.prepare(step, lambda: detector).patched
        if patched.requires_grad:
            (patched[:, 0] - patched[:, 2]).sum().backward()
    red, _, blue = torch.stack([ride.textures[0].mean((1, 2)) for ride in riders()]).mean(0)
    assert red - blue > 0.4


def test_the_pool_goes_through_every_start_and_loss_of_the_search(scenes, detector, monkeypatch):
    used = set()

    def watched(name, goal):
        def noting(kind, index, part):
            return lambda *given: used.add((goal, kind, index)) or part(*given)

        recipe = recipe_for(name, goal)
        starts = [noting("start", *one) for one in enumerate(recipe.starts)]
        return replace(recipe, starts=starts, loss=noting("loss", 0, recipe.loss))

    monkeypatch.setattr(squad, "recipe_for", watched)
    monkeypatch.setattr(squad, "SEARCHERS", [one._replace(lifetime=1) for one in squad.SEARCHERS])
    pool = lessons_of(scenes, detector)._adversary._squads[0]
    wanted = {
        (goal, kind, index)
        for goal in ("ap", "hide")
        for kind, count in {"start": len(recipe_for("search", goal).starts), "loss": 1}.items()
        for index in range(count)
    }
    for step in range(6 * len(wanted)):
        pool.search(np.random.default_rng(step))
    assert used == wanted


def candidates(seed):
    generator = torch.Generator().manual_seed(seed)
    low, logits = (torch.randn(2, 40, size, generator=generator) for size in (2, 3))
    return Candidates(torch.cat([low, low + 20], -1), logits)


def test_distillation_is_the_divergence_of_scores_and_grows_with_box_errors():
    teacher = candidates(0)
    student = replace(teacher, class_logits=candidates(1).class_logits)
    wanted = kl_divergence(
        *(Bernoulli(logits=one.class_logits / TEMPERATURE) for one in (teacher, student))
    )
    mass = teacher.scores.amax(-1).sum().clamp(min=MIN_MASS)
    assert torch.isclose(distillation_loss(student, teacher), TEMPERATURE * wanted.sum() / mass)
    shifted = [distillation_loss(teacher.moved((1, 1), (x, 0)), teacher) for x in (0, 1, 5)]
    assert 0 == shifted[0] < shifted[1] < shifted[2]


def test_candidates_that_move_with_the_picture_get_no_teacher(detector):
    class Proposing:
        def window_candidates(self, windows):
            index = windows.mean(1).flatten(1).topk(50).indices
            low = torch.stack([index % windows.shape[3], index // windows.shape[3]], -1).float()
            return Candidates(torch.cat([low, low + 20], -1), low[..., :1])

    assert has_fixed_candidates(detector)
    assert not has_fixed_candidates(Proposing())
