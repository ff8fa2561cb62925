"""Folder layouts as tools export them."""

import json
import shutil

import pytest

from aeropatch.data import load_dataset
from aeropatch.data.paths import split_named
from aeropatch.errors import InputError
from tests.data import writers as w

SCENES = dict(zip(("train", "val", "test"), w.scenes(3), strict=True))
NAMES = "names: [car, bus]\n"


def lay_out(root, image, label, text=w.yolo_text, val="val"):
    for split, scene in SCENES.items():
        names = {"split": val if split == "val" else split, "stem": scene.stem}
        w.put(root / image.format(**names), scene.pixels)
        w.put(root / label.format(**names), text(scene))


def assert_whole(dataset):
    by_split = dict(zip((s.split for s in dataset.samples), w.as_loaded(dataset), strict=True))
    assert by_split == {split: w.as_written([scene])[0] for split, scene in SCENES.items()}
    assert len(dataset) == 3


def assert_only_val(source):
    dataset = load_dataset(source)
    assert w.as_loaded(dataset) == w.as_written([SCENES["val"]])
    assert dataset.samples[0].split is None


@pytest.mark.parametrize(
    "config",
    [
        "",
        "train: images/train\nval: images/val\ntest: images/test\n",
        "path: /home/other/sets/cars\ntrain: images/train\nval: [images/val]\ntest: images/test\n",
        "train: D:\\sets\\images\\train\nval: 'D:\\sets\\images\\val'\ntest: ./images/test/\n",
    ],
)
@pytest.mark.parametrize("stem", ["{stem}", "1"])
def test_ultralytics(tmp_path, config, stem):
    lay_out(tmp_path, f"images/{{split}}/{stem}.png", f"labels/{{split}}/{stem}.txt")
    assert_whole(load_dataset(w.put(tmp_path / "cars.yaml", config + NAMES)))
    assert_whole(load_dataset(tmp_path))
    assert_only_val(tmp_path / "images/val")


def test_roboflow(tmp_path):
    lay_out(tmp_path, "{split}/images/{stem}.png", "{split}/labels/{stem}.txt", val="valid")
    w.put(tmp_path / "README.roboflow.txt", "Exported.")
    config = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    w.put(tmp_path / "data.yaml", config + NAMES)
    assert_whole(load_dataset(tmp_path))
    assert not load_dataset(tmp_path).notes
    assert_only_val(tmp_path / "valid")
    assert_only_val(tmp_path / "valid/images")
    shutil.rmtree(tmp_path / "test")
    assert "../test/images" in load_dataset(tmp_path).notes[0]


def test_yaml_away_from_its_data(tmp_path):
    lay_out(tmp_path / "sets/cars", "images/{split}/{stem}.png", "labels/{split}/{stem}.txt")
    config = "path: ../sets/cars\ntrain: images/train\nval: images/val\ntest: images/test\n"
    assert_whole(load_dataset(w.put(tmp_path / "configs/cars.yml", config + NAMES)))


@pytest.mark.parametrize("prefix", ["./", "data/", "/mnt/other/", "C:\\other\\"])
def test_lists_of_paths(tmp_path, prefix):
    lay_out(tmp_path, "obj_data/{stem}.png", "obj_data/{stem}.txt")
    w.put(tmp_path / "obj.names", "car\r\nbus\r\n")
    for split, scene in SCENES.items():
        w.put(tmp_path / f"{split}.txt", f"{prefix}obj_data/{scene.stem}.png\r\n")
    assert_whole(load_dataset(tmp_path))
    assert_only_val(tmp_path / "val.txt")
    w.put(tmp_path / "data.yaml", "train: train.txt\nval: val.txt\ntest: test.txt\n" + NAMES)
    assert_whole(load_dataset(tmp_path / "data.yaml"))


def test_voc_image_sets(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2007"
    lay_out(root, "JPEGImages/{stem}.png", "Annotations/{stem}.xml", w.voc_text)
    stems = {split: scene.stem for split, scene in SCENES.items()}
    stems |= {"trainval": "site0a\nsite1a", "car_train": "site0a -1"}
    for name, listed in stems.items():
        w.put(root / f"ImageSets/Main/{name}.txt", listed)
    w.put(root / "SegmentationClass/site0a.png", w.texture(5))
    assert_whole(load_dataset(tmp_path))
    assert not load_dataset(root).notes
    assert_only_val(root / "ImageSets/Main/val.txt")


@pytest.mark.parametrize(
    ("image", "label", "val_folder"),
    [
        ("{split}2017/1.png", "annotations/instances_{split}2017.json", "val2017"),
        ("images/{split}/1.png", "annotations/instances_{split}.json", "images/val"),
        ("{split}/1.png", "{split}/_annotations.coco.json", "val"),
    ],
)
def test_coco_splits_with_equal_file_names(tmp_path, image, label, val_folder):
    def text(scene):
        return json.dumps(w.coco_document([w.Scene("1", scene.pixels, scene.objects)]))

    lay_out(tmp_path, image, label, text)
    assert_whole(load_dataset(tmp_path))
    assert_only_val(tmp_path / val_folder)
    assert_only_val(tmp_path / label.format(split="val"))


def test_coco_splits_in_one_image_folder(tmp_path):
    lay_out(
        tmp_path, "images/{stem}.png", "{split}.json", lambda s: json.dumps(w.coco_document([s]))
    )
    assert_whole(load_dataset(tmp_path))
    assert_only_val(tmp_path / "val.json")


def test_visdrone_folders(tmp_path):
    folder = "VisDrone2019-DET-{split}"
    lay_out(tmp_path, folder + "/images/1.png", folder + "/annotations/1.txt", w.visdrone_text)
    assert_whole(load_dataset(tmp_path))


def test_a_missing_label_is_never_borrowed_from_another_folder(tmp_path):
    for name in ("north/1", "north/2", "south/2"):
        w.put(tmp_path / f"images/{name}.png", w.texture(len(name)))
    for name in ("north/2", "south/1", "south/2"):
        w.put(tmp_path / f"labels/{name}.txt", "0 .5 .5 .2 .2")
    for source, counts in ((tmp_path, [0, 1, 1]), (tmp_path / "images/north", [0, 1])):
        assert [len(sample.labels) for sample in load_dataset(source).samples] == counts


def test_a_split_with_withheld_labels_is_left_out(tmp_path):
    lay_out(tmp_path, "{split}/images/{stem}.png", "{split}/labelTxt/{stem}.txt", w.dota_text)
    shutil.rmtree(tmp_path / "test/labelTxt")
    dataset = load_dataset(tmp_path)
    assert [sample.split for sample in dataset.samples] == ["train", "val"]
    assert dataset.notes == ("Left out 1 image that no labels cover (site2a.png).",)


def test_one_folder_for_train_and_val_is_not_two_splits(tmp_path):
    w.write("yolo", tmp_path, w.scenes())
    w.put(tmp_path / "data.yaml", "train: images\nval: images\n" + NAMES)
    assert [sample.split for sample in load_dataset(tmp_path).samples] == ["train"] * 3


def test_two_formats_are_not_added_up(tmp_path):
    w.write("yolo", tmp_path, w.scenes())
    w.write("coco", tmp_path, w.scenes())
    dataset = load_dataset(tmp_path)
    assert w.as_loaded(dataset) == w.as_written(w.scenes())
    assert "Used the COCO labels of 3 images" in dataset.notes[0]


def test_links_and_earlier_results(tmp_path):
    w.write("voc", tmp_path / "store", w.scenes())
    root = tmp_path / "set"
    w.put(root / "out/.aeropatch.lock", "")
    w.put(root / "out/patch.png", w.texture(0))
    for name in ("JPEGImages", "Annotations"):
        (root / name).symlink_to(tmp_path / "store" / name)
    (root / "loop").symlink_to(root)
    dataset = load_dataset(root)
    assert (len(dataset), dataset.notes) == (3, ())
    assert dataset.fingerprint == load_dataset(tmp_path / "store").fingerprint


def test_bare_images_are_unlabelled(tmp_path):
    image = w.put(tmp_path / "a.png", w.texture(0))
    w.put(tmp_path / "README.txt", "Flight 7")
    w.put(tmp_path / "flight.json", '{"altitude": 80}')
    for source in (tmp_path, image):
        dataset = load_dataset(source)
        assert (len(dataset), dataset.labelled) == (1, False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels/other.txt", "0 .5 .5 .1 .1"),
        ("labels/a.json", '{"shapes": []}'),
        ("labels.json", json.dumps(w.coco_document(w.scenes(1)))),
    ],
)
def test_labels_that_fit_no_image_never_pass_for_none(tmp_path, name, text):
    w.put(tmp_path / "images/a.png", w.texture(0))
    w.put(tmp_path / name, text)
    with pytest.raises(InputError, match="No labels could be read"):
        load_dataset(tmp_path)


def test_sources_that_are_not_datasets(tmp_path):
    sources = {
        tmp_path / "absent": "does not exist",
        w.put(tmp_path / "set.zip", "PK"): "Unpack",
        tmp_path: "no images",
    }
    for source, cause in sources.items():
        with pytest.raises(InputError, match=cause):
            load_dataset(source)


def test_split_names():
    names = ["Valid", "obj_train_data", "DET-test-dev", "instances_val2017", "test_site", "latest"]
    assert list(map(split_named, names)) == ["val", "train", "test", "val", None, None]
