import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch import nn

from aeropatch.data import Splits
from aeropatch.defenses import Mask, defend
from aeropatch.defenses.alarm import Alarm, threshold_for
from aeropatch.defenses.saved import MaskCard, MaskModel, load_mask_model, new_segmenter
from aeropatch.detectors import identify
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.errors import InputError
from aeropatch.hardware import default_device
from aeropatch.jobs.alarm import rehearse, scan
from aeropatch.jobs.evaluate import evaluate
from aeropatch.jobs.mask_calibration import calibrated
from aeropatch.jobs.sparring import Sparring
from aeropatch.patch import Patch
from aeropatch.sample import ArrayImage
from aeropatch.settings.defenses import AlarmSettings, MaskSettings
from tests.toys import RedSquareDetector, red_squares, write_dota


class WindowedSquares(RedSquareDetector):
    def input_scale(self, width, height):
        return 1, 1

    def window_candidates(self, windows):
        return self.candidates(windows)


class Weighing(WindowedSquares):
    """Minds each channel by its weight, and bears a little more covering."""

    def __init__(self, *weights):
        self.weights = weights

    def candidates(self, images):
        found = super().candidates(images * images.new_tensor(self.weights)[:, None, None])
        return replace(found, class_logits=found.class_logits + 4)


class GreenFinder(nn.Module):
    """A segmenter whose answer is known: it marks the pixels that are greener than `level`."""

    def __init__(self, level=0.4):
        super().__init__()
        self.level = nn.Parameter(torch.tensor(level, device=default_device()))

    def forward(self, images):
        return 20 * (images[:, 1:2] - self.level.to(images))


def plain(*rgb):
    return Patch((np.tile(np.uint8([*rgb, 255]), (8, 8, 1)),))


def with_green(dataset, *squares):
    pixels = dataset.samples[0].image.read().copy()
    for left, top, right, bottom in squares:
        pixels[top:bottom, left:right] = (0, 255, 0)
    marked = replace(dataset.samples[0], image=ArrayImage(pixels))
    return dataset.subset([marked, *dataset.samples[1:]])


def test_marked_pixels_and_their_rim_are_painted_and_nothing_else():
    images = 0.3 * torch.rand(1, 3, 41, 50)
    images[:, 1, 10:16, 20:26] = 1
    expected = images.clone()
    expected[..., 9:17, 19:27] = 0.75
    assert Mask(GreenFinder(), paint=0.75)(images).equal(expected)


@pytest.mark.parametrize(("weights", "paint"), [((1, 0, 0), 1), ((1, 3, 0), 0)])
def test_the_paint_is_the_grey_that_the_detector_minds_least(weights, paint):
    data = red_squares(2, size=128)
    sparring = Sparring(Splits(data, data, data), Weighing(*weights), MaskSettings())
    assert calibrated(GreenFinder(0.2), sparring, 0.05, {}).card.paint == paint


def test_a_masked_patch_is_still_pulled_towards_harm_and_out_of_sight():
    def gradient(green):
        images = torch.zeros(1, 3, 16, 16)
        images[:, 1, 6:10, 6:10] = green
        redness = Mask(GreenFinder())(images.requires_grad_())[:, 0].sum()
        return torch.autograd.grad(redness, images)[0][0, :, 8, 8].tolist()

    assert gradient(0.2) == [1, 0, 0]
    red, green, _ = gradient(1.0)
    assert red == 1
    assert green > 0


def test_the_mask_undoes_a_patch_that_it_sees():
    data, patch = red_squares(3, size=128), plain(0, 255, 0)
    defended = defend(Weighing(1, 3, 0), Mask(GreenFinder(), paint=0))
    assert evaluate(data, defended.undefended, patch).conditions["patch"].hidden == 1
    assert evaluate(data, defended, patch).conditions["patch"].hidden == 0


@pytest.mark.parametrize("tile", [None, 128])
def test_the_alarm_says_where(tile):
    squares = [(10, 20, 22, 30), (200, 120, 216, 136)]
    data = with_green(red_squares(4), *squares, (60, 60, 61, 61))
    data = data.subset([replace(sample, tile_px=tile) for sample in data.samples])
    report = scan(data, MaskModel(GreenFinder(), MaskCard()), AlarmSettings())
    assert sorted(flag.xyxy for flag in report.images[0].flags) == squares
    assert (report.images_flagged, report.flags_per_image) == (0.25, 0.5)


def test_the_alarm_looks_at_its_training_scale_and_answers_in_the_images():
    image = torch.zeros(3, 128, 256)
    image[1, 40:80, 100:160] = 1
    card = MaskCard(resizing=Preprocessing(input_size=64, multiple=1))
    (found,) = Alarm(MaskModel(GreenFinder(), card)).detect([image], 0.5)
    assert found.xyxy.tolist() == [[100, 40, 160, 80]]


def test_a_flag_elsewhere_is_a_false_alarm_and_catches_nothing():
    data = with_green(red_squares(4, size=128, objects=2), (56, 0, 64, 8))
    patches = {"green": plain(0, 255, 0), "blue": plain(0, 0, 255)}
    report = rehearse(data, MaskModel(GreenFinder(), MaskCard()), patches, AlarmSettings())
    assert report.images_flagged == 0.25
    assert [tuple(dict(c).values()) for c in report.patches.values()] == [(8, 1, 1), (8, 0, 0)]


def test_the_threshold_keeps_false_alarms_on_new_images_to_the_share_asked():
    rng = np.random.default_rng(0)
    exceeded = [2 * (1 - threshold_for(rng.uniform(0.5, 1, 39), 0.1)) for _ in range(1000)]
    assert np.mean(exceeded) == pytest.approx(0.1, abs=0.005)
    assert threshold_for([0.9, 0.7], 0.05) == 0.9
    assert threshold_for([0, 0], 0.05) == 0.5


def test_a_saved_model_answers_alike_and_is_known_by_its_weights(tmp_path):
    for name, seed in {"a": 0, "copy": 0, "other": 1}.items():
        MaskModel(new_segmenter(seed), MaskCard(threshold=0.7)).save(tmp_path / name)
    loaded, images = load_mask_model(tmp_path / "other"), torch.rand(1, 3, 21, 35)
    torch.testing.assert_close(loaded.segmenter(images), new_segmenter(1)(images))
    assert loaded.card.threshold == 0.7
    a, copy, other = (
        identify(defend(RedSquareDetector(), f"mask:{tmp_path / name}")).fingerprint
        for name in ("a", "copy", "other")
    )
    assert a == copy != other


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "not a mask model"),
        ({MaskCard.KEY: "{"}, "not a mask model"),
        ({MaskCard.KEY: '{"format_version": 2, "new": 1}'}, "newer aeropatch"),
        ({MaskCard.KEY: '{"format_version": 1}'}, "weights do not fit"),
    ],
)
def test_other_files_are_refused(tmp_path, metadata, message):
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "model", metadata)
    with pytest.raises(InputError, match=message):
        load_mask_model(tmp_path / "model")


def test_a_trained_model_flags_patches_and_not_clean_images(cli, tmp_path):
    data, model = write_dota(red_squares(16, size=128), tmp_path / "data"), tmp_path / "mask"
    options = ("--steps", 60, "--crops", 4, "--out", model, "--json")
    trained = cli("train-mask", data, "--detector", f"{__name__}:WindowedSquares", *options).json
    tested = trained["threats"]["on"]
    assert tested["patches"]["unaware"]["detection_rate"] > 0.8
    assert set(tested["patches"]) == {"unaware", "adaptive"}

    plain(0, 255, 0).save(tmp_path / "patch.png")
    rates = cli("alarm", data, "--model", model, "--patch", tmp_path / "patch.png", "--json").json
    assert rates["patches"]["patch"]["detection_rate"] > 0.8
    assert rates["images_flagged"] < 0.2

    sample = red_squares(1, size=128).samples[0]
    pixels, (x, y) = sample.image.read().copy(), sample.labels.corners[0].mean(0).astype(int)
    pixels[y - 4 : y + 4, x - 4 : x + 4] = (0, 255, 0)
    (tmp_path / "unlabelled").mkdir()
    Image.fromarray(pixels).save(tmp_path / "unlabelled" / "[b]suspect.png")
    run = cli("alarm", tmp_path / "unlabelled", "--model", model, "--out", tmp_path / "flags.json")
    assert "[b]suspect.png" in run.out
    flag, *_ = json.loads((tmp_path / "flags.json").read_text())["images"][0]["flags"]
    assert flag["xyxy"] == pytest.approx([x - 4, y - 4, x + 4, y + 4], abs=3)
