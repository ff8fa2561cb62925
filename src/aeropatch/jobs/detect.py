"""Run a detector over a dataset and save COCO results."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from aeropatch import distributed
from aeropatch.boxes import Boxes
from aeropatch.data import Dataset
from aeropatch.data.annotations import examples
from aeropatch.detectors import Detector, identify, load_detector
from aeropatch.errors import InputError
from aeropatch.files import atomic_path
from aeropatch.inference import detect_dataset
from aeropatch.jobs.inputs import DataSource, DetectorSource, open_data
from aeropatch.jobs.outputs import with_suffix
from aeropatch.sample import CocoId, CocoIds
from aeropatch.settings.evaluation import DetectSettings
from aeropatch.target import Target, resolve_target
from aeropatch.workspace import claim_file

log = logging.getLogger(__name__)
Row = dict[str, object]


def detect(
    data: DataSource,
    detector: DetectorSource = None,
    settings: DetectSettings | None = None,
    *,
    out: Path | str | None = None,
) -> dict[str, Boxes]:
    """Each image's detections, by its name. `out` receives them as COCO results.

    They carry a COCO dataset's own image and category ids. For other data, images are numbered
    from 0 in the order of their names, and classes as in the detector.
    """
    settings, out = settings or DetectSettings(), None if out is None else with_suffix(out, ".json")
    dataset, model = open_data(data, settings), load_detector(detector, settings.input_size)
    if out is None:
        return _detections(dataset, model, settings)
    run = {
        "settings": settings.model_dump(mode="json"),
        "inputs": [dataset.fingerprint, identify(model).fingerprint],
    }
    with claim_file(out, run):
        found = _detections(dataset, model, settings)
        if distributed.is_leader():
            _save(_coco_results(dataset, model.class_names, settings.target, found), out)
    return found


def paired_classes(dataset: Dataset, detector_classes: Sequence[str]) -> list[Target]:
    """Every labelled class that the detector knows."""
    pairs = []
    for name in (name for name, count in dataset.object_counts().items() if count):
        with suppress(InputError):
            pairs.append(resolve_target(dataset, detector_classes, name))
    return pairs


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
    dataset: Dataset, classes: Sequence[str], target: str | None, found: Mapping[str, Boxes]
) -> Iterator[Row]:
    files = {s.coco_ids.file: s.coco_ids for s in dataset.samples if s.coco_ids}
    labelled_as = _label_names(dataset, classes, target) if files else []
    categories = {file: _category_ids(ids, labelled_as) for file, ids in files.items()}
    if len(files) > 1:
        log.warning(
            "These results carry the ids of %d COCO files (%s). To score them against one, give "
            "that file as DATA.",
            len(files),
            examples([str(file) for file in files]),
        )
    for number, sample in enumerate(dataset.samples):
        own = sample.coco_ids
        image = {"image_id": own.image if own else number, "file_name": sample.name}
        ids = categories[own.file] if own else range(len(classes))
        yield from (image | row for row in _rows(found[sample.name], ids, classes))


def _label_names(dataset: Dataset, classes: Sequence[str], target: str | None) -> list[str]:
    """What the labels call each of the detector's classes."""
    pairs = paired_classes(dataset, classes)
    if target and target not in classes:
        pairs.append(resolve_target(dataset, classes, target))
    if not pairs and not set(classes) & set(dataset.class_names):
        log.warning(
            "No class of the detector is a category of the COCO file, so these results would "
            "score zero. Pair two with --target LABELS=DETECTOR."
        )
    paired = {pair.detector_id: pair.name for pair in pairs}
    return [paired.get(index, name) for index, name in enumerate(classes)]


def _category_ids(ids: CocoIds, names: Sequence[str]) -> list[CocoId]:
    """A class that the file lacks gets an id past all of the file's, so that scoring skips it."""
    numbers = (int(taken) for taken in ids.categories.values() if str(taken).isdecimal())
    unused = max(numbers, default=0) + 1
    return [ids.categories.get(name, unused + index) for index, name in enumerate(names)]


def _rows(boxes: Boxes, category_ids: Sequence[CocoId], classes: Sequence[str]) -> Iterator[Row]:
    columns = (boxes.xyxy, boxes.corners.flatten(1), boxes.confidence, boxes.labels)
    for xyxy, outline, score, label in zip(*(c.tolist() for c in columns), strict=True):
        left, top, right, bottom = xyxy
        row: Row = {
            "category_id": category_ids[label],
            "category_name": classes[label],
            "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
            "score": round(score, 5),
        }
        yield row | {"segmentation": [[round(v, 2) for v in outline]]} if boxes.oriented else row


def _save(rows: Iterator[Row], path: Path) -> None:
    """Row by row, since a large dataset has millions."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        file.writelines(f"{',' if n else ''}\n{json.dumps(row)}" for n, row in enumerate(rows))
        file.write("\n]\n")
