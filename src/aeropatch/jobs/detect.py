"""Run a detector over a dataset and save COCO results."""

import json
from pathlib import Path
from typing import Any

from aeropatch import distributed
from aeropatch.boxes import Boxes
from aeropatch.data import Dataset
from aeropatch.detectors import Detector, identify, load_detector
from aeropatch.files import write_text
from aeropatch.inference import detect_dataset
from aeropatch.jobs.inputs import DataSource, DetectorSource, open_data
from aeropatch.settings.evaluation import DetectSettings
from aeropatch.target import resolve_target
from aeropatch.workspace import claim_file


def detect(
    data: DataSource,
    detector: DetectorSource = None,
    settings: DetectSettings | None = None,
    *,
    out: Path | str | None = None,
) -> dict[str, Boxes]:
    """Each image's detections, by its name. `out` receives them as COCO results."""
    settings = settings or DetectSettings()
    dataset, model = open_data(data, settings), load_detector(detector, settings.input_size)
    if out is None:
        return _detections(dataset, model, settings)
    run = {
        "settings": settings.model_dump(mode="json"),
        "inputs": [dataset.fingerprint, identify(model).fingerprint],
    }
    with claim_file(Path(out), run):
        found = _detections(dataset, model, settings)
        if distributed.is_leader():
            write_text(Path(out), json.dumps(_coco_results(dataset, model, found)))
    return found


def _detections(dataset: Dataset, detector: Detector, settings: DetectSettings) -> dict[str, Boxes]:
    only = _class_id(dataset, detector, settings.target) if settings.target else None
    found = detect_dataset(dataset, detector, settings.min_score)
    return {
        sample.name: boxes if only is None else boxes[boxes.labels == only]
        for sample, boxes in zip(dataset.samples, found, strict=True)
    }


def _class_id(dataset: Dataset, detector: Detector, target: str) -> int:
    if target in detector.class_names:
        return list(detector.class_names).index(target)
    return resolve_target(dataset, detector.class_names, target).detector_id


def _coco_results(
    dataset: Dataset, detector: Detector, found: dict[str, Boxes]
) -> list[dict[str, Any]]:
    rows = []
    for number, sample in enumerate(dataset.samples):
        boxes = found[sample.name]
        columns = (boxes.xyxy, boxes.corners.flatten(1), boxes.confidence, boxes.labels)
        for xyxy, outline, score, label in zip(*(c.tolist() for c in columns), strict=True):
            left, top, right, bottom = xyxy
            row = {
                "image_id": number,
                "file_name": sample.name,
                "category_id": label,
                "category_name": detector.class_names[label],
                "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
                "score": round(score, 5),
            }
            rows.append(row | {"segmentation": [outline]} if boxes.oriented else row)
    return rows
