"""`detect` writes results that pycocotools scores as they are."""

import json

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from aeropatch.jobs.detect import detect
from aeropatch.settings.evaluation import DetectSettings
from tests.data import writers as w
from tests.data.colors import ColorDetector


def coco(root, scenes, image_id=int):
    """Its ids follow neither the images' names nor any detector's classes."""
    file = w.write("coco", root, scenes[::-1])
    document = json.loads(file.read_text())
    for image in document["images"]:
        image["id"] = image_id(image["id"])
    for entry in document["annotations"]:
        entry.update(image_id=image_id(entry["image_id"]), id=entry["id"] + 1, area=400)
    return w.put(file, json.dumps(document))


def ap50_by_class(labels, results):
    truth = COCO(str(labels))
    scorer = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scores = scorer.eval["precision"][0, :, :, 0, -1].mean(0).round(6).tolist()
    return dict(zip((truth.cats[n]["name"] for n in scorer.params.catIds), scores, strict=True))


@pytest.mark.parametrize("image_id", [int, "frame-{}".format])
def test_pycocotools_scores_the_results_directly(cli, tmp_path, image_id):
    labels, out = coco(tmp_path / "set", w.scenes(), image_id), tmp_path / "found.json"
    run = cli("detect", labels, "--detector", "tests.data.colors:ColorDetector", "--out", out)
    assert run.status == 0
    assert ap50_by_class(labels, out) == {"car": 1, "bus": 1}


@pytest.mark.parametrize(
    ("classes", "target", "expected"),
    [
        (("Car", "coach"), None, {"car": 1, "bus": 0}),
        (("vehicle", "coach"), "bus=coach", {"car": 0, "bus": 1}),
        (("vehicle", "coach"), None, {"car": 0, "bus": 0}),
    ],
)
def test_classes_are_paired_by_name_or_target(tmp_path, caplog, classes, target, expected):
    labels, out = coco(tmp_path / "set", w.scenes()), tmp_path / "found.json"
    detect(labels, ColorDetector(classes), DetectSettings(target=target), out=out)
    assert ap50_by_class(labels, out) == expected
    assert ("would score zero" in caplog.text) == (not any(expected.values()))
    rows = json.loads(out.read_text())
    strangers = [row for row in rows if row["category_name"] == "vehicle"]
    assert not {row["category_id"] for row in strangers} & COCO(str(labels)).cats.keys()


def test_ids_from_several_files_are_flagged(tmp_path, caplog):
    for split, start in (("train", 0), ("val", 2)):
        coco(tmp_path / "set" / split, w.scenes(2, start))
    detect(tmp_path / "set", ColorDetector(), out=tmp_path / "found.json")
    assert "ids of 2 COCO files" in caplog.text


def test_other_formats_are_numbered_in_order(tmp_path):
    w.write("voc", tmp_path / "set", w.scenes(2))
    detect(tmp_path / "set", ColorDetector(), out=tmp_path / "found.json")
    rows = json.loads((tmp_path / "found.json").read_text())
    images = {(row["image_id"], row["file_name"]) for row in rows}
    assert images == {(0, "JPEGImages/site0a.png"), (1, "JPEGImages/site1a.png")}
    assert {(row["category_id"], row["category_name"]) for row in rows} == {(0, "car"), (1, "bus")}
