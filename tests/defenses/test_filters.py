import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from aeropatch.defenses import Jpeg, LocalGradientSmoothing, Median
from aeropatch.defenses.names import parse_defense
from aeropatch.errors import InputError
from aeropatch.sample import as_pixels, as_tensor


def noise(height=37, width=53, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def through(defense, pixels):
    return as_pixels(defense(as_tensor(pixels[None])))[0]


@pytest.mark.parametrize("side", [3, 5, 7])
def test_the_median_is_opencvs(side):
    assert (through(Median(side_px=side), noise()) == cv2.medianBlur(noise(), side)).all()


def test_the_medians_gradient_is_torchs():
    levels = torch.randperm(3 * 8 * 9, generator=torch.manual_seed(0)).view(1, 3, 8, 9)
    images = (levels / 255).requires_grad_()
    weights = torch.rand(1, 3, 8, 9)
    padded = torch.nn.functional.pad(images, [1] * 4, mode="replicate")
    oracle = padded.unfold(2, 3, 1).unfold(3, 3, 1).flatten(4).median(4).values
    ours, theirs = (torch.autograd.grad(y, images, weights)[0] for y in (Median()(images), oracle))
    torch.testing.assert_close(ours, theirs)


def test_jpeg_is_pillows_and_passes_gradients_straight_through():
    file = io.BytesIO()
    Image.fromarray(noise()).save(file, "JPEG", quality=30)
    assert (through(Jpeg(quality=30), noise()) == np.asarray(Image.open(file))).all()
    images = as_tensor(noise()[None]).requires_grad_()
    assert (torch.autograd.grad(Jpeg()(images).sum(), images)[0] == 1).all()


def smoothed_block_by_block(image, strength, threshold):
    luma = np.pad(image @ [0.299, 0.587, 0.114], 1, mode="edge")
    edges = 2 * np.hypot(*np.gradient(luma))[1:-1, 1:-1]
    kept = np.zeros_like(edges)
    for top in range(0, edges.shape[0] - 14, 10):
        for left in range(0, edges.shape[1] - 14, 10):
            block = np.s_[top : top + 15, left : left + 15]
            if edges[block].mean() > threshold:
                kept[block] = edges[block]
    return image * (1 - (strength * kept).clip(max=1))[..., None]


def test_smoothing_darkens_busy_blocks_only():
    pixels = 100 + noise(45, 65) // 16
    pixels[5:20, 8:24] = noise(15, 16, seed=1)
    result = LocalGradientSmoothing()(as_tensor(pixels[None]))[0].permute(1, 2, 0).numpy()
    np.testing.assert_allclose(result, smoothed_block_by_block(pixels / 255, 2.3, 0.1), atol=1e-5)
    assert result[5:20, 8:24].mean() < 0.6 * pixels[5:20, 8:24].mean() / 255
    np.testing.assert_allclose(result[30:, 40:], pixels[30:, 40:] / 255, atol=1e-6)


def test_smoothing_has_its_true_gradient_where_blocks_are_clearly_busy():
    images = torch.rand(1, 3, 6, 7, dtype=torch.float64, generator=torch.manual_seed(0))
    defense = LocalGradientSmoothing(strength=0.5, threshold=0.01)
    assert torch.autograd.gradcheck(defense, images.requires_grad_())


@pytest.mark.parametrize("name", ["jpeg", "median:7", "lgs"])
@pytest.mark.parametrize("size", [(1, 1), (2, 40), (32, 32)])
def test_flat_and_tiny_images_give_finite_gradients(name, size):
    images = torch.full((2, 3, *size), 0.4, requires_grad=True)
    result = parse_defense(name)(images)
    torch.testing.assert_close(result, images, atol=0.01, rtol=0)
    assert torch.autograd.grad(result.sum(), images)[0].isfinite().all()


def test_names_take_parameters():
    assert parse_defense("JPEG:75") == Jpeg(quality=75)
    assert parse_defense("median:5") == Median(side_px=5)
    assert parse_defense("lgs:1.5,0.2") == LocalGradientSmoothing(strength=1.5, threshold=0.2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blur", "No defense 'blur'. Use jpeg"),
        ("jpeg:high", "Cannot read"),
        ("jpeg:50,2", "Cannot read"),
        ("jpeg:0", "quality"),
        ("lgs:nan", "strength"),
        ("median:4", "3, 5 or 7"),
        ("mask", "train-mask"),
        ("mask:missing.safetensors", "no mask model at missing"),
    ],
)
def test_a_bad_name_says_what_to_write(text, message):
    with pytest.raises(InputError, match=message):
        parse_defense(text)
