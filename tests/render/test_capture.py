import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from aeropatch.render.capture import Shot, jpeg, photograph, print_gamut
from aeropatch.sample import as_pixels, as_tensor


def scene(height=48, width=64):
    return torch.rand(1, 3, height, width, generator=torch.Generator().manual_seed(0)) * 0.5 + 0.2


def shoot(images, seed=0, **shot):
    return photograph(images, Shot(**shot), np.random.default_rng(seed))


def test_the_defaults_change_nothing():
    assert torch.equal(shoot(scene()), scene())
    assert torch.equal(print_gamut(scene(), 0), scene())


def test_a_print_has_no_pure_black_white_or_red():
    colors = torch.tensor([[0.0, 0, 0], [1, 1, 1], [1, 0, 0]])[..., None, None]
    black, white, red = print_gamut(colors, 1).flatten(1)
    assert black.min() > 0.05
    assert white.max() < 0.97
    assert 0.4 < red[0] - red[1] < 0.9 * (white - black).min()


def test_altitude_shrinks_both_sides_and_the_angle_one():
    assert shoot(scene(), altitude=2).shape[2:] == (24, 32)
    sizes = {shoot(scene(), seed, view_angle_deg=60).shape[2:] for seed in range(8)}
    assert sizes == {(24, 64), (48, 32)}


def test_a_fine_checkerboard_looks_grey_from_higher_up():
    board = ((torch.arange(90)[:, None] + torch.arange(90)) % 2).float().expand(1, 3, 90, 90)
    assert (shoot(board, altitude=3) - 0.5).abs().max() < 0.03


def test_optical_blur_matches_opencv():
    expected = cv2.GaussianBlur(scene()[0, 0].numpy(), (13, 13), 2, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(shoot(scene(), optical_blur_px=2)[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_motion_draws_a_point_into_a_centered_line_of_that_length(seed):
    point = torch.zeros(1, 3, 41, 41)
    point[..., 20, 20] = 1
    trail = shoot(point, seed, motion_blur_px=18)[0, 0].numpy().ravel()
    places = np.indices((41, 41)).reshape(2, -1)
    across, along = np.linalg.eigvalsh(np.cov(places, aweights=trail, bias=True))
    assert trail.sum() == pytest.approx(1)
    np.testing.assert_allclose(places @ trail, 20, atol=1e-3)
    assert (12 * along) ** 0.5 == pytest.approx(18, abs=0.3)
    assert across < 0.3


def test_exposure_and_shadow_scale_the_light():
    torch.testing.assert_close(shoot(scene(), exposure_ev=1) ** 2.2, 2 * scene() ** 2.2)
    light = shoot(torch.ones(1, 3, 512, 512), shadow=0.75) ** 2.2
    assert (light.min(), light.max()) == pytest.approx((0.25, 1), abs=0.01)
    assert 0.3 < (light < 0.625).float().mean() < 0.7


def test_noise_has_the_stated_deviation_at_mid_grey_and_less_in_the_dark():
    grey = torch.full((1, 3, 99, 99), 0.5)
    assert shoot(grey, sensor_noise=0.04).std() == pytest.approx(0.04, rel=0.03)
    assert shoot(grey / 4, sensor_noise=0.04).std() < 0.03


def test_jpeg_is_a_real_codec_with_a_straight_gradient():
    images = as_tensor(as_pixels(scene())).requires_grad_()
    encoded = io.BytesIO()
    Image.fromarray(as_pixels(images)[0]).save(encoded, "JPEG", quality=30)
    compressed = jpeg(images, 30)
    assert np.array_equal(as_pixels(compressed)[0], Image.open(encoded))
    assert torch.equal(torch.autograd.grad(compressed.sum(), images)[0], torch.ones_like(images))


def test_gradients_match_finite_differences():
    shot = {"view_angle_deg": 30, "altitude": 1.3, "optical_blur_px": 0.8, "motion_blur_px": 3}
    assert torch.autograd.gradcheck(
        lambda x: shoot(print_gamut(x, 0.7), **shot, shadow=0.5, exposure_ev=0.3),
        scene(12, 12).double().requires_grad_(),
        fast_mode=True,
    )


def test_one_setting_does_not_disturb_the_draws_of_another():
    noisy = shoot(scene(), sensor_noise=0.05)
    torch.testing.assert_close(shoot(scene(), sensor_noise=0.05, shadow=1e-7), noisy)
