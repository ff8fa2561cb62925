import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

from aeropatch import (
    EvaluationSettings,
    InputError,
    Patch,
    SearchSettings,
    evaluate,
    load_detector,
    optimize,
)
from aeropatch.scenes import generate_scenes
from aeropatch.threat import THREATS
from tests.toys import RedSquareDetector, red_squares

SQUARES = red_squares()


def search(detector=None, out=None, **settings):
    settings = SearchSettings(**{"steps": 40, "goal": "hide"} | settings)
    return optimize(SQUARES, detector or RedSquareDetector(), settings, out=out)


def greenness(patch):
    pixels = patch.pieces[0][patch.pieces[0][..., 3] > 0] / 255
    return (pixels[:, 1] - pixels[:, 0]).mean()


@pytest.mark.parametrize(("goal", "sign", "metric"), [("ap", -1, "ap50"), ("hide", 1, "hidden")])
def test_search_beats_both_controls_and_leaves_the_built_in_detector_unchanged(goal, sign, metric):
    detector = load_detector(None)
    before = copy.deepcopy(detector.network.state_dict())
    threat = THREATS["on"].resized(2)
    settings = SearchSettings(target="aircraft", threat=threat, goal=goal, steps=150)
    patch = optimize(generate_scenes(24, 1), detector, settings)
    figures = evaluate(generate_scenes(10, 2), detector, patch, EvaluationSettings()).conditions
    damage = {name: sign * getattr(values, metric) for name, values in figures.items()}
    assert damage["patch"] > max(damage["grey"], damage["noise"]) + 0.1
    torch.testing.assert_close(detector.network.state_dict(), before, rtol=0, atol=0)
    assert all(weight.grad is None for weight in detector.network.parameters())


@pytest.mark.parametrize("recipe", ["search", "ap-pa", "thys", "du"])
def test_every_recipe_moves_towards_the_known_optimum(recipe):
    patch = search(recipe=recipe)
    assert greenness(patch) > 0.3
    assert (patch.origin.windows_px == (None,)) == (recipe != "search")


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA sums gradients in no fixed order")
def test_steps_and_seed_fix_the_patch():
    first, again, other = (search(steps=6, seed=seed).fingerprint for seed in (1, 1, 2))
    assert first == again != other


def test_seconds_cover_the_whole_search(monkeypatch):
    detector, clock = RedSquareDetector(), itertools.count()
    passes, plain = [0], detector.candidates

    def counted(images):
        passes[0] = next(clock)
        return plain(images)

    detector.candidates = counted
    monkeypatch.setattr("time.perf_counter", lambda: passes[0])
    search(detector, steps=None, seconds=80)
    assert 70 <= passes[0] <= 80


def test_a_detector_with_global_context_gets_whole_images():
    class Global(RedSquareDetector):
        def candidates(self, images):
            found = super().candidates(images)
            return replace(found, class_logits=found.class_logits - 50 * images[:, 0].mean() + 5)

    assert search(Global(), steps=2).origin.windows_px == (None,)


def test_windows_are_cut_at_the_scale_that_the_detector_sees():
    class Halving(RedSquareDetector):
        def input_scale(self, width, height):
            return 0.5, 0.5

        def window_candidates(self, windows):
            return (
                super()
                .candidates(functional.interpolate(windows, scale_factor=2))
                .moved((0.5, 0.5))
            )

    patch = optimize(red_squares(size=384), Halving(), SearchSettings(steps=40, goal="hide"))
    assert patch.origin.windows_px == (64,)
    assert greenness(patch) > 0.3


def test_an_ensemble_patch_attacks_every_member():
    class RedOverBlue(RedSquareDetector):
        def candidates(self, images):
            return super().candidates(images[:, [0, 2, 1]])

    red, green, blue, _ = search([RedSquareDetector(), RedOverBlue()]).pieces[0].mean((0, 1))
    assert min(green, blue) > red + 100


def test_an_interrupted_search_keeps_its_best_patch_and_resumes(tmp_path):
    class Tiring(RedSquareDetector):
        steps, limit = 0, 100

        def candidates(self, images):
            Tiring.steps += images.requires_grad
            if Tiring.steps > Tiring.limit:
                raise KeyboardInterrupt
            return super().candidates(images)

    with pytest.raises(KeyboardInterrupt):
        search(Tiring(), tmp_path / "p.png", steps=130)
    kept = Patch.load(tmp_path / "p.png")
    assert greenness(kept) > 0.3
    Tiring.steps = 0
    assert search(Tiring(), tmp_path / "p.png", steps=130).origin.steps == 130
    assert Tiring.steps == 130 - kept.origin.steps


def test_nan_gradients_stop_the_search_with_a_readable_patch(tmp_path):
    class Broken(RedSquareDetector):
        def candidates(self, images):
            return super().candidates(images + (images * 0).sqrt())

    with pytest.raises(InputError, match="NaN"):
        search(Broken(), tmp_path / "p.png")
    assert Patch.load(tmp_path / "p.png").pieces[0].shape == (50, 50, 4)


def test_a_search_without_gradients_is_flagged():
    class Masked(RedSquareDetector):
        def candidates(self, images):
            return super().candidates(images.round())

    warnings = evaluate(SQUARES, Masked(), search(Masked(), steps=3)).warnings
    assert any("no gradient" in warning for warning in warnings)


@pytest.mark.parametrize("name", ["on-anywhere", "on-shaped"])
def test_a_searched_outline_keeps_the_area_of_on(name):
    patch, (piece,) = search(threat=name), THREATS[name].pieces
    assert set(np.unique(patch.pieces[0][..., 3])) == {0, 255}
    assert patch.pieces[0][..., 3].mean() / 255 * piece.area_share == pytest.approx(0.08)
    assert greenness(patch) > 0.3


def test_position_is_searched():
    half_off = THREATS["on-anywhere"].pieces[0].replace(offset=(0.5, 0))
    alpha = search(threat=THREATS["on"].replace(pieces=[half_off]), steps=80).pieces[0][..., 3]
    assert np.nonzero(alpha)[1].mean() < 60


def test_a_palette_is_obeyed(tmp_path):
    (tmp_path / "inks.txt").write_text("#20c040\n#d02020\n#808080\n")
    patch = search(threat=THREATS["on"].replace(palette=tmp_path / "inks.txt"))
    used = {bytes(color).hex() for color in patch.pieces[0][..., :3].reshape(-1, 3)}
    assert "20c040" in used
    assert used <= {"20c040", "d02020", "808080"}


def test_a_patch_stays_near_a_picture(tmp_path):
    Image.new("RGB", (9, 9), (100, 100, 100)).save(tmp_path / "logo.png")
    patch = search(threat=THREATS["on"].replace(resemble=tmp_path / "logo.png", max_change=0.2))
    assert np.abs(patch.pieces[0][..., :3].astype(int) - 100).max() == 51


def test_search_runs_through_weather_and_the_camera():
    assert greenness(search(weather=True, capture=True, threat=THREATS["on"].resized(2))) > 0.1
