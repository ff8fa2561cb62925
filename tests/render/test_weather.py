from typing import get_args

import numpy as np
import pytest
import torch

from aeropatch.render.weather import apply_weather
from aeropatch.threat import Weather

KINDS = [kind for kind in get_args(Weather) if kind != "none"]


def scene(*size, batch=1):
    return torch.rand(batch, 3, *size, generator=torch.Generator().manual_seed(0)) * 0.4 + 0.2


def under(kind, images, seed=0):
    return apply_weather(images, kind, np.random.default_rng(seed))


def test_no_weather_changes_nothing():
    assert torch.equal(under("none", scene(8, 8)), scene(8, 8))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [(1, 1), (37, 90), (193, 64)])
def test_weather_is_seeded_in_range_and_leaves_its_input(kind, size):
    images = scene(*size, batch=2)
    first = under(kind, images)
    assert torch.equal(images, scene(*size, batch=2))
    assert first.shape == images.shape
    assert 0 <= first.min() <= first.max() <= 1
    assert torch.equal(first, under(kind, images))


@pytest.mark.parametrize("kind", KINDS)
def test_each_image_and_seed_gets_its_own_draw(kind):
    twins = under(kind, scene(64, 64).repeat(2, 1, 1, 1))
    assert not torch.equal(twins[0], twins[1])
    assert not torch.equal(twins[:1], under(kind, scene(64, 64), seed=1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_patch_changes_only_its_own_pixels(kind):
    patched = scene(64, 64)
    patched[..., :8, :8] = 0.1
    changed = (under(kind, patched) != under(kind, scene(64, 64))).any(1)[0]
    assert changed[:8, :8].sum() == changed.sum() > 50


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_match_finite_differences(kind):
    images = scene(12, 12).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: under(kind, x), images, fast_mode=True)


def test_each_kind_does_what_its_name_says():
    images = scene(256, 256)
    seen = {kind: under(kind, images) for kind in KINDS}
    assert seen["bright-sun"].mean() > 1.15 * images.mean()
    assert seen["dim-sun"].mean() < 0.8 * images.mean()
    assert seen["fog"].diff().abs().mean() < 0.8 * images.diff().abs().mean()
    assert (seen["snow"].amin(1) > 0.8).float().mean() > 0.003
    assert (seen["leaves"][:, 0] - seen["leaves"][:, 2] > 0.5).float().mean() > 0.003
    streaks = under("rain", torch.zeros_like(images))
    assert streaks.diff(dim=3).abs().mean() > 2 * streaks.diff(dim=2).abs().mean()


@pytest.mark.parametrize("kind", ["snow", "rain", "leaves"])
def test_small_windows_get_as_many_specks_per_pixel_as_large_images(kind):
    def busyness(side, batch):
        return under(kind, torch.full((batch, 3, side, side), 0.3)).diff().abs().mean().item()

    assert busyness(32, 150) == pytest.approx(busyness(256, 16), rel=0.2)
