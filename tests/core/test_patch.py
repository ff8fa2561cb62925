import json

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from aeropatch.errors import InputError
from aeropatch.patch import MAX_RECORDED_IMAGES, Origin, Patch, Snapshot, blank_patch
from aeropatch.threat import THREATS, load_threat


def picture(width, height, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 4), dtype=np.uint8)


def test_pieces_and_origin_survive_saving(tmp_path):
    history = [Snapshot(seconds=i, step=i, validation=0.5, thumbnail="") for i in range(12)]
    hashes = [np.random.default_rng(i).bytes(6).hex() for i in range(MAX_RECORDED_IMAGES)]
    origin = Origin(threat=THREATS["around"], target="机", history=history, seen_images=hashes)
    patch = Patch((picture(40, 5), picture(7, 9, 1)), origin)
    patch.save(tmp_path / "p.png")
    loaded = Patch.load(tmp_path / "p.png")
    assert loaded.fingerprint == patch.fingerprint
    assert loaded.origin == origin


def test_a_square_patch_is_a_plain_picture_of_itself(tmp_path):
    blank_patch(THREATS["on"]).save(tmp_path / "p.png")
    with Image.open(tmp_path / "p.png") as image:
        assert (image.mode, image.size, image.getpixel((3, 3))) == ("RGB", (50, 50), (128,) * 3)


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "gif", "tif", "png"])
def test_any_picture_is_a_patch(tmp_path, suffix):
    Image.new("L", (9, 7), 200).save(tmp_path / f"p.{suffix}")
    assert (Patch.load(tmp_path / f"p.{suffix}").pieces[0] == (200, 200, 200, 255)).all()


def test_sixteen_bit_pictures_keep_their_brightness(tmp_path):
    Image.fromarray(np.full((4, 4), 0x8080, np.uint16)).save(tmp_path / "p.png")
    assert Patch.load(tmp_path / "p.png").pieces[0][0, 0].tolist() == [128, 128, 128, 255]


@pytest.mark.parametrize(
    ("text", "cause"), [(json.dumps({"format_version": 99}), "newer"), ("{", "damaged")]
)
def test_unreadable_metadata_is_named(tmp_path, text, cause):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("aeropatch", text)
    Image.new("RGB", (4, 4)).save(tmp_path / "p.png", pnginfo=chunks)
    with pytest.raises(InputError, match=cause):
        Patch.load(tmp_path / "p.png")


def test_a_mask_beside_the_threat_file_shapes_the_piece(tmp_path):
    half = np.zeros((10, 10), np.uint8)
    half[:, :5] = 255
    Image.fromarray(half).save(tmp_path / "half.png")
    text = '\ufeff[[pieces]]\r\nsize_m = [1, 1]\r\npixels = [20, 20]\r\nmask = "half.png"\r\n'
    (tmp_path / "t.toml").write_bytes(text.encode())
    alpha = blank_patch(load_threat(tmp_path / "t.toml")).pieces[0][..., 3]
    assert (alpha[:, :10] == 255).all()
    assert not alpha[:, 10:].any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('base = "on"\nrotaton = 3', "rotaton: unknown key"),
        ("[[pieces]]\nname = 'a'", "either area_share or size_m"),
        ('base = "on"\n[variation]\ncontrast = [2, 1]', "lower bound"),
        ('base = "nope"', "Use one of"),
        ("base = on", "not valid TOML"),
    ],
)
def test_a_bad_threat_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(InputError, match=rf"t\.toml.*{cause}"):
        load_threat(tmp_path / "t.toml")


def test_a_threat_file_changes_only_what_it_names(tmp_path):
    (tmp_path / "t.toml").write_text('base = "roof"\n[variation]\nnoise = 0')
    expected = THREATS["roof"].variation.replace(noise=0)
    assert load_threat(tmp_path / "t.toml").variation == expected
