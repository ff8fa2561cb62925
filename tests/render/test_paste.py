from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.hardware import default_device
from aeropatch.render.paste import paste
from aeropatch.render.placement import Placements


def placed(centers, sizes, angles=0.0, pieces=0, canvases=0, **light):
    centers = np.array(centers, float).reshape(-1, 2)
    ones = np.ones(len(centers), dtype=np.int64)
    geometry = (centers, np.broadcast_to(np.array(sizes, float), centers.shape), angles * ones)
    plain = Placements(
        canvases * ones, pieces * ones, *geometry, 1.0 * ones, 0.0 * ones, 0.0 * ones, ones
    )
    return replace(plain, **{key: value * ones for key, value in light.items()})


def render(textures, placements, side=48, count=1):
    canvas = torch.zeros(count, 3, side, side, dtype=textures[0].dtype, device=default_device())
    return paste(canvas, [t.to(canvas.device) for t in textures], placements).cpu()


@pytest.mark.parametrize(("texels", "side_px"), [(300, 20), (50, 15.8), (50, 11), (1001, 23)])
@pytest.mark.parametrize("angle", [0, 0.3])
def test_a_fine_checkerboard_renders_grey(texels, side_px, angle):
    board = ((torch.arange(texels) + torch.arange(texels)[:, None]) % 2).float().expand(3, -1, -1)
    inside = render([board], placed((24.3, 24), side_px, angle))[..., 21:27, 21:27]
    assert (inside - 0.5).abs().max() < 0.02


def test_every_pixel_of_a_shrunk_patch_gets_a_gradient():
    texture = torch.full((3, 300, 300), 0.5, requires_grad=True)
    render([texture], placed((24, 24), 20, 0.2)).sum().backward()
    assert (texture.grad > 0).all()


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("side_px", [0.7, 3.0, 9.0])
def test_gradients_match_finite_differences(channels, side_px):
    texture = torch.rand(channels, 6, 6, generator=torch.Generator().manual_seed(0)).double()
    overlapping = placed([(5, 5), (6, 6.3), (0, 11)], side_px, 0.4, contrasts=0.9, noises=0.05)
    inputs = [(0.2 + 0.6 * texture).requires_grad_()]
    assert torch.autograd.gradcheck(
        lambda t: render([t], overlapping, 12), inputs, fast_mode=True, nondet_tol=1e-9
    )


@given(st.floats(10, 38), st.floats(10, 38), st.floats(0.4, 30), st.floats(6, 30), st.floats(-4, 4))
def test_coverage_matches_the_true_outline(x, y, width, height, angle):
    placement = placed((x, y), (width, height), angle)
    left, top = np.meshgrid(np.arange(48), np.arange(48))
    cells, outline = (
        shapely.box(left, top, left + 1, top + 1),
        shapely.Polygon(placement.corners[0]),
    )
    truth = shapely.area(shapely.intersection(cells, outline))
    drawn = render([torch.ones(3, 8, 8)], placement)[0, 0].numpy()
    assert np.abs(drawn - truth).max() < 0.13
    assert drawn.sum() == pytest.approx(truth.sum(), rel=0.1, abs=0.06 * (width + height) + 0.3)


def test_at_its_own_size_a_patch_is_copied_and_angles_run_clockwise():
    texture = torch.rand(3, 8, 8)
    torch.testing.assert_close(
        render([texture], placed((4, 4), 8), 8)[0], texture, atol=1e-5, rtol=0
    )
    turned = render([texture], placed((4, 4), 8, np.pi / 2), 8)[0]
    torch.testing.assert_close(turned, texture.rot90(-1, (1, 2)), atol=1e-5, rtol=0)


def test_later_placements_lie_on_top_whatever_their_piece():
    textures = [torch.full((3, 4, 4), level) for level in (0.25, 0.75)]
    image = render(textures, placed([(20, 24), (24, 24), (28, 24)], 10, pieces=np.array([1, 0, 1])))
    assert image[0, 0, 24, [17, 21, 26]].tolist() == pytest.approx([0.75, 0.25, 0.75])


def test_pieces_stay_in_their_own_image_and_do_not_wrap():
    images = render([torch.ones(3, 4, 4)], placed([(47, 47), (500, 9)], 10, canvases=1), count=3)
    assert images.sum((1, 2, 3)).tolist() == pytest.approx([0, 3 * 36, 0])


def test_cut_away_pixels_leave_no_trace():
    texture = torch.zeros(4, 256, 256)
    texture[3, :, :101] = 1
    texture[:3, :, 101:] = 1
    assert render([texture], placed((24, 24), 12, 0.3)).abs().max() < 1e-6


def test_channels_last_images_are_patched_in_place():
    canvas = torch.zeros(1, 48, 48, 3).permute(0, 3, 1, 2)
    paste(
        canvas, [torch.full((3, 4, 4), 0.5)], placed((24, 24), 8, contrasts=1.2, brightnesses=0.1)
    )
    assert canvas[0, 0, 24, 24] == pytest.approx(0.7)
