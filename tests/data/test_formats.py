"""Each format's meaning, and that all formats agree."""

import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from aeropatch.data import load_dataset
from aeropatch.errors import InputError
from tests.data import writers as w

hundredths = st.integers(0, 5000).map(lambda value: value / 100)
boxes = st.tuples(st.sampled_from(w.NAMES), hundredths, hundredths, hundredths, hundredths)


def one_image(root, name, text, image="a.png"):
    w.put(root / image, w.texture(0))
    w.put(root / name, text if isinstance(text, str) else json.dumps(text))
    return load_dataset(root)


def envelopes(dataset):
    corners = dataset.samples[0].labels.corners
    return np.concatenate([corners.min(1), corners.max(1)], axis=1).tolist()


@pytest.mark.parametrize("kind", w.FORMATS)
@settings(max_examples=12)
@given(st.lists(boxes, min_size=1, max_size=5, unique=True))
def test_boxes_round_trip(kind, drawn):
    objects = [(n, w.corners(x, y, x + a + 2, y + b + 2)) for n, x, y, a, b in drawn]
    scenes = [w.Scene("a", w.texture(0), objects)]
    with tempfile.TemporaryDirectory() as folder:
        w.write(kind, Path(folder), scenes)
        dataset = load_dataset(folder)
    assert w.as_loaded(dataset) == w.as_written(scenes)
    assert not dataset.notes
    assert not dataset.samples[0].labels.oriented


@pytest.mark.parametrize("kind", w.ORIENTED_FORMATS)
@settings(max_examples=8)
@given(st.floats(0.1, 1.4), hundredths)
def test_turned_boxes_round_trip(kind, angle, shift):
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    corners = (w.corners(-20, -8, 20, 8) @ turn + 30 + shift).round(2)
    scenes = [w.Scene("a", w.texture(0), [("car", corners)])]
    with tempfile.TemporaryDirectory() as folder:
        w.write(kind, Path(folder), scenes)
        dataset = load_dataset(folder)
    assert w.as_loaded(dataset) == w.as_written(scenes)
    assert dataset.samples[0].labels.oriented


def test_every_format_gives_the_same_evaluation(tmp_path):
    from aeropatch.jobs.evaluate import evaluate
    from aeropatch.settings.evaluation import EvaluationSettings
    from tests.data.colors import ColorDetector

    patch, figures = w.put(tmp_path / "patch.png", w.texture(9, 16, 16)), {}
    for kind in w.FORMATS:
        # An image's file seeds its draws, and GeoJSON needs GeoTIFFs, so all formats get those.
        w.write(kind, tmp_path / kind, w.scenes(), ".tif")
        done = evaluate(tmp_path / kind, ColorDetector(), patch, EvaluationSettings(target="car"))
        figures[kind] = {
            k: (c.ap50, c.recall, c.hidden, c.aorr) for k, c in done.conditions.items()
        }
    assert figures["voc"]["clean"][0] == 1
    assert figures["voc"]["patch"][3] > 0.3
    assert figures == dict.fromkeys(w.FORMATS, figures["voc"])


def test_coco_agrees_with_pycocotools(tmp_path):
    file = w.write("coco", tmp_path, w.scenes())
    oracle, dataset = COCO(str(file)), load_dataset(file)
    names = Counter(oracle.cats[entry["category_id"]]["name"] for entry in oracle.anns.values())
    assert dataset.object_counts() == names
    assert envelopes(dataset) == [
        [x, y, x + a, y + b] for x, y, a, b in (entry["bbox"] for entry in oracle.imgToAnns[0])
    ]


def test_coco_crowds_flags_and_silhouettes(tmp_path):
    entries = [
        {"bbox": [1, 2, 30, 40], "iscrowd": 1, "segmentation": {"counts": "x", "size": [1, 1]}},
        {"bbox": [5, 5, 10, 10], "ignore": 1},
        {"segmentation": [[10, 10, 30, 12, 20, 40], [50, 50, 60, 50, 55, 70]]},
        {"bbox": [0, 0, 9, 9], "image_id": 99},
    ]
    document = {
        "images": [{"id": "1", "file_name": "C:\\elsewhere\\A.PNG"}],
        "annotations": [{"image_id": 1, "category_id": 3} | entry for entry in entries],
        "categories": [
            {"id": 0, "name": "project", "supercategory": "none"},
            {"id": 3, "name": "car", "supercategory": "project"},
        ],
    }
    dataset = one_image(tmp_path, "_annotations.coco.json", document)
    labels = dataset.samples[0].labels
    assert envelopes(dataset) == [[1, 2, 31, 42], [5, 5, 15, 15], [10, 10, 60, 70]]
    assert (labels.ignore.tolist(), labels.crowd.tolist()) == ([1, 1, 0], [1, 0, 0])
    assert dataset.object_counts() == {"car": 2}
    assert "Skipped 1 annotation" in dataset.notes[0]


def test_a_silhouette_among_upright_boxes_is_upright(tmp_path):
    text = "0 .1 .25 .5 .3 .3 .75\n0 .5 .5 .1 .1\n0 .7 .5 .1 .1"
    dataset = one_image(tmp_path, "a.txt", text)
    assert envelopes(dataset)[0] == [16, 32, 80, 96]
    assert not dataset.samples[0].labels.oriented


def test_visdrone_ignored_regions(tmp_path):
    dataset = one_image(
        tmp_path, "a.txt", "0,0,50,50,0,0,0,0,\n60,10,20,10,1,4,0,1,\n90,9,9,9,0,11,0,0\n"
    )
    labels = dataset.samples[0].labels
    assert labels.class_ids.tolist() == [-1, dataset.class_names.index("car"), -1]
    assert (labels.ignore.tolist(), labels.crowd.tolist()) == ([1, 0, 1], [1, 0, 0])


@pytest.mark.parametrize(
    ("tail", "name", "difficult"),
    [
        ("small-vehicle 1", "small-vehicle", True),
        ("small vehicle 0", "small vehicle", False),
        ("ship", "ship", False),
        ("ship 2", "ship", True),
        ("ship 1.0", "ship", False),
        ("ship 1 0.93", "ship", True),
        ("Boeing 737 0", "Boeing 737", False),
    ],
)
def test_dota_names_flags_and_header(tmp_path, tail, name, difficult):
    dataset = one_image(tmp_path, "a.txt", f"imagesource:GF\ngsd:0.25\n1 1 9 1 9 9 1 9 {tail}\n")
    sample = dataset.samples[0]
    assert (dataset.class_names, sample.gsd_m) == ((name,), 0.25)
    assert sample.labels.ignore.tolist() == [difficult]


def test_given_resolution_only_fills_gaps(tmp_path):
    for stem, gsd in (("a", "0.25"), ("b", "null")):
        one_image(tmp_path, f"{stem}.txt", f"gsd:{gsd}\n1 1 9 1 9 9 1 9 car 0", f"{stem}.png")
    assert [sample.gsd_m for sample in load_dataset(tmp_path, 2).samples] == [0.25, 2]


def test_voc_parts_are_not_objects_and_difficult_is_ignored(tmp_path):
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>50</xmax><ymax>9</ymax></bndbox>"
    part = f"<part><name>wheel</name>{box.format(40)}</part>"
    item = f"<object>{part}<name>car</name><difficult>1</difficult>{box.format(2)}</object>"
    dataset = one_image(tmp_path, "a.xml", f"<annotation>{item}</annotation>")
    assert envelopes(dataset) == [[2, 1, 50, 9]]
    assert dataset.samples[0].labels.ignore.all()


@pytest.mark.parametrize(
    "text",
    [
        '<annotations><image name="a.png"><box label="car" xtl="30" ytl="45" xbr="70" ybr="55" '
        'rotation="30"/></image></annotations>',
        "<annotation><object><name>car</name><robndbox><cx>50</cx><cy>50</cy><w>40</w><h>10</h>"
        f"<angle>{math.pi / 6}</angle></robndbox></object></annotation>",
    ],
)
def test_angles_turn_clockwise_on_the_screen(tmp_path, text):
    corners = one_image(tmp_path, "a.xml", text).samples[0].labels.corners[0]
    assert corners[1] - corners[0] == pytest.approx([40 * math.sqrt(3) / 2, 20], abs=0.02)


def test_yolo_silhouettes_and_keypoints_become_upright_boxes(tmp_path):
    text = "0 .1 .25 .5 .25 .3 .75\n0 .6 .5 .7 .25 .8 .5 .7 .75\n0 0 0 .1 0 .2 .25 .1 .5 0 .5"
    dataset = one_image(tmp_path / "segments", "a.txt", text)
    assert envelopes(dataset) == [[16, 32, 80, 96], [96, 32, 128, 96], [0, 0, 32, 64]]
    assert not dataset.samples[0].labels.oriented
    w.put(tmp_path / "pose/data.yaml", "names: [car]\nkpt_shape: [2, 2]")
    posed = one_image(tmp_path / "pose", "a.txt", "0 .5 .5 .5 .5 .4 .4 .6 .6")
    assert envelopes(posed) == [[40, 32, 120, 96]]


@pytest.mark.parametrize(("crs", "named"), [(w.UTM, True), (w.UTM, False), ("EPSG:3857", True)])
def test_geojson_in_map_units_under_any_name(tmp_path, crs, named):
    scene = w.scene("a", 0)
    w.put_tiff(tmp_path / "ortho.tif", scene.pixels.transpose(2, 0, 1))
    document = w.geojson_document(scene, crs)
    document["features"].append({"geometry": {"type": "Point", "coordinates": [0, 0]}})
    if named:
        document["crs"] = {"properties": {"name": f"urn:ogc:def:crs:{crs.replace(':', '::')}"}}
    w.put(tmp_path / "vehicles.geojson", json.dumps(document))
    for source in (tmp_path, tmp_path / "vehicles.geojson"):
        dataset = load_dataset(source)
        assert w.as_loaded(dataset) == w.as_written([scene])
        assert "Skipped 1 non-polygon" in dataset.notes[0]


def test_geojson_with_latitude_first_is_refused(tmp_path):
    file = w.write("geojson", tmp_path, w.scenes(1))
    document = json.loads(file.read_text())
    for feature in document["features"]:
        feature["geometry"]["coordinates"] = np.flip(feature["geometry"]["coordinates"], 2).tolist()
    file.write_text(json.dumps(document))
    with pytest.raises(InputError, match=file.name):
        load_dataset(tmp_path)


def test_loading_imports_neither_torch_nor_rasterio(tmp_path):
    w.write("voc", tmp_path, w.scenes())
    script = (
        "import sys; from aeropatch.cli import main; status = main(['check', sys.argv[1]]); "
        "sys.exit(status or bool({'torch', 'rasterio'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 0


@pytest.mark.parametrize(
    ("folder", "pattern", "is_object"),
    [
        ("rsod", "*.xml", lambda line: "<object>" in line),
        ("cars", "*.txt", lambda line: len(line.split()) == 5),
        ("gdit", "*.txt", lambda line: len(line.split()) == 10),
        ("formats/dota", "*.txt", lambda line: len(line.split()) == 10),
        ("formats/yolo-obb", "*.txt", lambda line: len(line.split()) == 9),
        ("formats/cvat/for_images", "*.xml", lambda line: "<box " in line),
        ("formats/cvat/for_video", "*.xml", lambda line: "<box " in line and 'outside="0"' in line),
        ("formats/geotiff", "*.txt", lambda line: True),
    ],
)
def test_real_data_has_the_counts_of_its_lines(shared, folder, pattern, is_object):
    root = shared / "data" / folder
    dataset = load_dataset(root)
    lines = [line for file in root.rglob(pattern) for line in file.read_text().splitlines()]
    assert sum(dataset.object_counts().values()) == sum(map(is_object, lines))
    assert len(dataset) == sum(file.suffix in (".jpg", ".png", ".tif") for file in root.rglob("*"))
