"""Narrow models built and saved by ultralytics, its exports of them, and its `predict`."""

import torch

from aeropatch.boxes import Boxes
from aeropatch.detectors.ultralytics import import_ultralytics
from tests.detectors.subjects import (
    MIN_SCORE,
    NAMES,
    Subject,
    as_bytes,
    calibrate,
    calibration_batch,
)

SIZE = 160
RT_DETR = {
    "backbone": [[-1, 1, "Conv", [width, 3, 2]] for width in (8, 16, 16, 32, 32)],
    "head": [
        [-1, 1, "AIFI", [32, 2]],
        [[2, 3, 5], 1, "RTDETRDecoder", ["nc", 32, 20, 2, 2, 2, 32]],
    ],
}


def build_model(name):
    tasks = import_ultralytics().nn.tasks
    if name == "rtdetr":
        model = tasks.RTDETRDetectionModel(dict(RT_DETR, nc=3), verbose=False)
        head = model.model[-1]
        heads = {head.dec_score_head[-1]: (-1.5, 1.5), head.dec_bbox_head[-1].layers[-1]: (0, 0.3)}
    else:
        kind = tasks.OBBModel if "obb" in name else tasks.DetectionModel
        config = tasks.yaml_model_load(f"{name}.yaml")
        model = kind(config | {"scales": {"n": [0.33, 0.125, 1024]}}, nc=3, verbose=False)
        box = (
            (1.0, 0.25) if model.model[-1].reg_max == 1 else (-0.6 * torch.arange(16).repeat(4), 1)
        )
        targets = {"cv2": box, "cv3": (-3.5, 1.5), "cv4": (0, 1)}
        heads = {
            level[-1]: targets[key[-3:]]
            for key, branch in model.model[-1].named_children()
            if key[-3:] in targets
            for level in branch
        }
    model.names = dict(enumerate(NAMES))
    return calibrate(model, lambda: model(calibration_batch()), heads)


def save(path, model):
    task = "obb" if type(model).__name__ == "OBBModel" else "detect"
    model.args = import_ultralytics().utils.IterableSimpleNamespace(imgsz=SIZE)
    options = {"imgsz": SIZE, "task": task}
    torch.save({"model": None, "ema": model.half(), "train_args": options}, path)
    return path


def opened(path):
    library = import_ultralytics()
    return (library.RTDETR if "rtdetr" in path.name else library.YOLO)(str(path))


def predicted(wrapper, image, **options):
    pixels = as_bytes(image).flip(0).permute(1, 2, 0).contiguous().numpy()
    (result,) = wrapper.predict(pixels, conf=MIN_SCORE, iou=0.45, verbose=False, **options)
    if result.obb is not None:
        rows = result.obb.cpu()
        return Boxes(rows.xyxyxyxy, rows.cls.long(), rows.conf, oriented=True)
    rows = result.boxes.cpu()
    return Boxes.from_xyxy(rows.xyxy, rows.cls, rows.conf)


def subject(folder, name):
    path = save(folder / f"{name}.pt", build_model(name))
    wrapper = opened(path)
    return Subject(path, lambda image: predicted(wrapper, image))


def nms_free_subject(folder, name):
    """The other head of YOLO26, picked through the library's own object."""
    path = save(folder / f"{name}.pt", build_model(name))
    source, wrapper = opened(path), opened(path)
    source.overrides["nms"] = False
    return Subject(source, lambda image: predicted(wrapper, image, nms=False))


def onnx_subject(folder, name, **options):
    path = save(folder / f"{name}.pt", build_model(name))
    exported = opened(path).export(format="onnx", simplify=False, verbose=False, **options)
    wrapper, rect = opened(path), options.pop("dynamic", False)
    return Subject(exported, lambda image: predicted(wrapper, image, rect=rect, **options))
