"""Small torchvision detectors, and their own output in eval mode with the caps lifted."""

import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import Conv2dNormActivation, FrozenBatchNorm2d, MultiScaleRoIAlign

from aeropatch.boxes import Boxes
from tests.detectors.subjects import MIN_SCORE, NAMES, Subject, calibrate, calibration_batch

SIZES = {"min_size": 110, "max_size": 170}
BACKGROUND_FIRST = [4.0, 0, 0, 0]


def backbone():
    widths = ((3, 8), (8, 16), (16, 32))
    blocks = (
        Conv2dNormActivation(*pair, stride=2, norm_layer=FrozenBatchNorm2d) for pair in widths
    )
    layers = nn.Sequential(*blocks)
    layers.out_channels = 32
    return layers


def faster_rcnn():
    model = detection.FasterRCNN(
        backbone(),
        rpn_anchor_generator=AnchorGenerator(((16, 32),), ((0.5, 2.0),)),
        rpn_post_nms_top_n_test=60,
        box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
        box_head=TwoMLPHead(32 * 9, 32),
        box_predictor=FastRCNNPredictor(32, 4),
        **SIZES,
    )
    last, rpn = model.roi_heads.box_predictor, model.rpn.head
    heads = {rpn.cls_logits: (0, 2), last.cls_score: ([2.0, 0, 0, 0], 2), last.bbox_pred: (0, 1)}
    return model, heads


def ssd():
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4)
    heads = {level[-1]: (0, 0.5) for level in model.head.regression_head.module_list}
    for level in model.head.classification_head.module_list:
        heads[level[-1]] = ([8.0, 0, 0, 0] * 6, 2)
    return model, heads


def dense(family, anchors, box, logit):
    model = family(backbone(), 3, anchor_generator=AnchorGenerator(*anchors), **SIZES)
    head = model.head
    return model, {
        head.classification_head.cls_logits: (logit, 1.5),
        head.regression_head.bbox_reg: box,
    }


def build_model(name):
    model, heads = {
        "faster-rcnn": faster_rcnn,
        "ssd": ssd,
        "retinanet": lambda: dense(detection.RetinaNet, [((24,),), ((0.5, 2.0),)], (0, 0.2), -4),
        "fcos": lambda: dense(detection.FCOS, [((8,),), ((1.0,),)], (1.5, 0.3), -3.5),
    }[name]()
    return calibrate(model, lambda: model(list(calibration_batch())), heads)


@torch.no_grad()
def detections(model, image):
    last_stage = getattr(model, "roi_heads", model)
    last_stage.detections_per_img = model.topk_candidates = 10_000
    (found,) = model([image])
    first_label = int(isinstance(model, detection.FasterRCNN | detection.ssd.SSD))
    boxes = Boxes.from_xyxy(found["boxes"], found["labels"] - first_label, found["scores"])
    return boxes[boxes.scores >= MIN_SCORE]


def subject(folder, name, form="object"):
    model, path = build_model(name), folder / "model.pth"
    if form == "object":
        return Subject((model, NAMES), lambda image: detections(model, image))
    torch.save(model if form == "pickled" else {"model": model.state_dict(), "epoch": 3}, path)
    names = ("0", "1", "2") if name in ("retinanet", "fcos") else ("1", "2", "3")
    return Subject(path, lambda image: detections(model, image), names)
