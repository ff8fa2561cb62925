from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.metrics.matching import match
from aeropatch.metrics.precision import PrecisionCurve, average_precision
from tests.toys import boxes_of


def scene(rng):
    low = rng.uniform(0, 80, (rng.integers(1, 8), 2))
    truth = np.hstack([low, low + rng.uniform(10, 40, low.shape)])
    found = truth[rng.integers(len(truth), size=12)] + rng.uniform(-5, 5, (12, 4))
    crowd = (rng.random(len(truth)) < 0.2) & (np.arange(len(truth)) > 0)
    labels = replace(boxes_of(truth.tolist()), ignore=torch.tensor(crowd))
    return boxes_of(found.tolist(), rng.random(12).tolist()), labels, crowd


def pycocotools_ap50(scenes):
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")

    def row(image, box, **fields):
        bbox = [*box[:2], box[2] - box[0], box[3] - box[1]]
        return {"image_id": image, "category_id": 1, "bbox": bbox, "area": 1, **fields}

    truth, found = [], []
    for image, (detections, labels, crowd) in enumerate(scenes):
        for box, is_crowd in zip(labels.xyxy.tolist(), crowd.tolist(), strict=True):
            truth.append(row(image, box, id=len(truth) + 1, iscrowd=is_crowd))
        scored = zip(detections.xyxy.tolist(), detections.scores.tolist(), strict=True)
        found += [row(image, box, score=score) for box, score in scored]
    reference = coco.COCO()
    images = [{"id": image} for image in range(len(scenes))]
    reference.dataset = {
        "info": {},
        "images": images,
        "annotations": truth,
        "categories": [{"id": 1}],
    }
    reference.createIndex()
    evaluator = cocoeval.COCOeval(reference, reference.loadRes(found), "bbox")
    evaluator.params.maxDets = [1000]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][0, :, 0, 0, 0].mean()


@given(st.integers(0, 10_000))
def test_ap_matches_pycocotools(seed):
    rng = np.random.default_rng(seed)
    scenes = [scene(rng) for _ in range(4)]
    ours = average_precision([match(*one) for one in scenes])
    assert ours == pytest.approx(pycocotools_ap50(scenes), abs=1e-9)


@given(st.integers(0, 10_000))
def test_weights_equal_repeating_images(seed):
    rng = np.random.default_rng(seed)
    rankings, weights = (
        [match(*scene(rng)) for _ in range(4)],
        rng.integers(3, size=4) + np.eye(4, dtype=int)[0],
    )
    repeated = [rankings[index] for index in np.repeat(range(4), weights)]
    assert PrecisionCurve(rankings).precisions(weights).mean() == pytest.approx(
        average_precision(repeated)
    )


def test_a_crowded_image_is_not_capped():
    rows = [[x * 12, y * 12, x * 12 + 9, y * 12 + 9] for x in range(40) for y in range(40)]
    assert average_precision([match(boxes_of(rows, [0.9] * 1600), boxes_of(rows))]) == 1


def test_a_difficult_object_is_neither_hit_nor_miss():
    rows = [[0, 0, 9, 9], [20, 0, 29, 9]]
    truth = replace(boxes_of(rows), ignore=torch.tensor([False, True]))
    hits, false_alarms, objects = match(boxes_of(rows, [0.5, 0.9]), truth)
    assert (hits.tolist(), len(false_alarms), objects) == ([0.5], 0, 1)


def test_no_detections_give_zero():
    assert average_precision([match(boxes_of([], []), boxes_of([[0, 0, 9, 9]]))]) == 0
