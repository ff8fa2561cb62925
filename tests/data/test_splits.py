"""Scenes, and the splits that keep them together."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from aeropatch.data import evaluation_split, load_dataset, three_way_split, training_split
from aeropatch.data.scenes import duplicate_groups
from aeropatch.errors import InputError
from aeropatch.sample import Region
from tests.data import writers as w


def load(root, scenes):
    w.write("voc", root, scenes)
    return load_dataset(root)


def names(dataset):
    return {sample.name for sample in dataset.samples}


def declared(dataset, *splits):
    pairs = zip(dataset.samples, splits, strict=False)
    return dataset.subset(replace(sample, split=split) for sample, split in pairs)


def video(prefix, seed, frames=5, first=0):
    ground, objects = w.texture(seed, 400), w.scene("", seed).objects
    views = (ground[:, 5 * n : 5 * n + w.WIDTH].copy() for n in range(frames))
    return [w.Scene(f"{prefix}{first + n}", view, objects) for n, view in enumerate(views)]


@pytest.fixture(scope="module")
def twenty(tmp_path_factory):
    return load(tmp_path_factory.mktemp("twenty"), w.scenes(20))


def test_automatic_splits_partition_the_images_in_any_order(twenty):
    splits = three_way_split(twenty)
    assert [len(split) for split in splits] == [12, 3, 5]
    assert set().union(*map(names, splits)) == names(twenty)
    again = three_way_split(twenty.subset(reversed(twenty.samples)))
    assert list(map(names, again)) == list(map(names, splits))
    assert "automatically" in splits.test.notes[-1]


def test_declared_splits_are_kept(twenty):
    dataset = declared(twenty, "test", "val", "train", "train", "train")
    test, val = ({sample.name} for sample in dataset.samples[:2])
    assert list(map(names, three_way_split(dataset)[1:])) == [val, test]
    assert names(evaluation_split(dataset)) == test
    assert names(training_split(dataset)[1]) == val


def test_val_serves_as_test_where_there_is_none(twenty):
    dataset = declared(twenty, "val", "train", "train", "train")
    assert names(three_way_split(dataset).test) == names(evaluation_split(dataset))
    assert len(evaluation_split(dataset)) == 1
    assert evaluation_split(twenty) is twenty


def test_training_never_sees_the_test_split(twenty):
    for splits in (("test", "train"), ("test", "train", "train"), ("test", "val")):
        train, val = training_split(declared(twenty, *splits))
        assert len(train) > 0 < len(val)
        assert twenty.samples[0].name not in names(train) | names(val)
    with pytest.raises(InputError, match="only test images"):
        training_split(declared(twenty, "test"))


def test_given_val_gets_the_same_class_ids(tmp_path, twenty):
    w.write("yolo", tmp_path, w.scenes(1))
    given = load_dataset(tmp_path)
    train, val = training_split(twenty, given)
    assert given.class_names != train.class_names == val.class_names
    assert w.as_loaded(val) == w.as_loaded(given)


def test_each_split_gets_objects(tmp_path):
    empty = [w.Scene(f"bare{seed}a", w.texture(seed)) for seed in range(10, 25)]
    for split in three_way_split(load(tmp_path, [*w.scenes(3), *empty])):
        assert split.object_counts()["car"] == 3


def test_copies_tiles_and_frames_stay_together(tmp_path):
    first = w.scene("kin-original", 50)
    smaller = np.asarray(Image.fromarray(first.pixels).resize((120, 96))) // 8 * 7
    families = {
        "kin": [first, replace(first, stem="kin-copy"), w.Scene("kin-small", smaller)],
        "P07": [w.scene(f"P07__1024__{n}___0", 60 + n) for n in range(4)],
        "MOS": video("MOS", 70, first=98),
    }
    members = [scene for family in families.values() for scene in family]
    splits = three_way_split(load(tmp_path, [*members, *w.scenes(4)]))
    for prefix, family in families.items():
        counts = [sum(f"/{prefix}" in name for name in names(split)) for split in splits]
        assert sorted(counts) == [0, 0, len(family)]


@pytest.mark.parametrize(
    ("stems", "scenes"),
    [
        (["aircraft_1", "aircraft_2", "aircraft_3"], 3),
        (["IMG_20230501_101500", "IMG_20230501_101600", "other"], 3),
        (["a_0_0", "a_0_512", "a_512_0", "b_0_0"], 2),
        (["a_x0_y0", "a_x5_y0", "b_tile_1", "b_tile_2"], 2),
        (["a_frame_001", "a_frame_090", "b_mp4-3", "b_mp4-90"], 2),
        (["DJI_0005-0018", "DJI_0005-0090", "DJI_0013-0023"], 2),
        ([f"a_jpg.rf.{'0' * 32}", f"a_jpg.rf.{'e' * 32}", f"b_jpg.rf.{'1' * 32}"], 2),
    ],
)
def test_scenes_from_names(tmp_path, stems, scenes):
    dataset = load(tmp_path, [w.scene(stem, seed) for seed, stem in enumerate(stems)])
    assert len({sample.scene for sample in dataset.samples}) == scenes


def test_numbered_footage_is_cut_where_the_view_changes(tmp_path):
    dataset = load(tmp_path, [*video("img", 1, first=10), *video("img", 2, first=15)])
    assert [sample.scene[-6:-4] for sample in dataset.samples] == ["10"] * 5 + ["15"] * 5


def test_plain_images_are_not_copies_of_each_other(tmp_path):
    scenes = [w.Scene(f"sea{n}", np.full((128, 160, 3), 90, np.uint8)) for n in range(4)]
    for n, scene in enumerate(scenes):
        scene.pixels[40:60, 9 * n : 9 * n + 20] = 255
    dataset = load(tmp_path, scenes)
    assert not duplicate_groups(dataset.samples)
    assert len({sample.scene for sample in dataset.samples}) == 4


def test_too_few_scenes(tmp_path):
    footage = load(tmp_path / "one", video("img", 1))
    with pytest.raises(InputError, match="only one scene"):
        three_way_split(footage)
    train, val = training_split(footage)
    assert names(train) == names(val) == names(footage)
    train, val, test = three_way_split(load(tmp_path / "two", w.scenes(2)))
    assert names(train) == names(val) != names(test)


def test_one_large_scene_is_cut_into_parts(tmp_path):
    scene = w.Scene("big", np.zeros((1100, 3300, 3), np.uint8))
    for left in (100, 1090, 1500, 3000):
        scene.pixels[500:520, left : left + 20] = 255
        scene.objects.append(("car", w.corners(left, 500, left + 20, 520)))
    w.write("geojson", tmp_path, [scene])
    whole = load_dataset(tmp_path)
    splits = three_way_split(whole.subset([replace(whole.samples[0], tile_px=640)]))
    for (part,) in (split.samples for split in splits):
        (corners,) = part.labels.corners[~part.labels.ignore].astype(int)
        assert part.image.read(Region(*corners[0].tolist(), 20, 20)).min() == 255
        assert (part.view_size, part.gsd_m) == ((640, 640), whole.samples[0].gsd_m)
    assert sum(split.samples[0].labels.ignore.sum() for split in splits) == 2


def test_real_frames_are_scenes_and_real_stills_are_not(shared):
    stills = load_dataset(shared / "data/rsod")
    assert len({sample.scene for sample in stills.samples}) == len(stills)
    frames = [s for s in load_dataset(shared / "data/cars").samples if "MOS" in s.name]
    assert (len(frames), len({sample.scene for sample in frames})) == (65, 3)
