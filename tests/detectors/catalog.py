"""Every adapter under test, by name. Each entry builds a `Subject` in an empty folder."""

from functools import partial

from tests.detectors import darknet_subjects as darknet
from tests.detectors import own_subjects as own
from tests.detectors import torchvision_subjects as torchvision
from tests.detectors import transformers_subjects as transformers
from tests.detectors import ultralytics_subjects as ultralytics
from tests.detectors import yolov5_subjects as yolov5

TRAINABLE = {
    "yolov5": partial(yolov5.subject, layout="v5"),
    "yolov5-old": partial(yolov5.subject, layout="v5-old"),
    "yolov3": partial(yolov5.subject, layout="v3"),
    "darknet-v2": partial(darknet.subject, layout="v2"),
    "darknet-v3": partial(darknet.subject, layout="v3"),
    "darknet-tiny": partial(darknet.subject, layout="tiny"),
    "yolov8": partial(ultralytics.subject, name="yolov8n"),
    "yolov10": partial(ultralytics.subject, name="yolov10n"),
    "yolo11": partial(ultralytics.subject, name="yolo11n"),
    "yolo11-obb": partial(ultralytics.subject, name="yolo11n-obb"),
    "yolo26": partial(ultralytics.subject, name="yolo26n"),
    "yolo26-obb-nms-free": partial(ultralytics.nms_free_subject, name="yolo26n-obb"),
    "ultralytics-rtdetr": partial(ultralytics.subject, name="rtdetr"),
    "faster-rcnn": partial(torchvision.subject, name="faster-rcnn", form="pickled"),
    "ssd": partial(torchvision.subject, name="ssd", form="weights"),
    "retinanet": partial(torchvision.subject, name="retinanet"),
    "fcos": partial(torchvision.subject, name="fcos"),
    "detr": partial(transformers.subject, name="detr"),
    "rt-detr": partial(transformers.subject, name="rt-detr"),
    "rt-detr-v2": partial(transformers.subject, name="rt-detr-v2"),
    "factory": own.factory_subject,
}
VICTIMS = {
    "onnx-yolov8": partial(ultralytics.onnx_subject, name="yolov8n"),
    "onnx-obb-dynamic": partial(ultralytics.onnx_subject, name="yolov8n-obb", dynamic=True),
    "onnx-yolo26-nms-free": partial(ultralytics.onnx_subject, name="yolo26n", nms=False),
    "onnx-rtdetr": partial(ultralytics.onnx_subject, name="rtdetr"),
    "maite": own.maite_subject,
}
EVERY = TRAINABLE | VICTIMS
