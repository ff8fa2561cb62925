"""torchvision's SSD and Faster R-CNN on timm backbones, at native resolution.

Anchors are in pixels, not fractions of the image, so a crop is seen as the whole image would be.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.models.detection.ssd import SSD
from torchvision.ops import MultiScaleRoIAlign

from aeropatch.detectors.architectures.backbones import ExtraLayers, Pyramid, Trunk, TrunkFeatures
from aeropatch.detectors.architectures.small import RARE_LOGIT
from aeropatch.detectors.protocol import Candidates
from aeropatch.detectors.torchvision import TorchvisionNetwork

RESNET_18, RESNET_50 = "resnet18.a1_in1k", "resnet50.a1_in1k"
SWIN_TINY = "swin_tiny_patch4_window7_224.ms_in1k"
LIGHT_TRUNKS = {
    # Without a pyramid, the stage at stride 8 sees too little of an object to draw its box.
    "ssd": Trunk(RESNET_18, (3,)),
    "faster-rcnn": Trunk(RESNET_18, (2, 3)),
    "swin": Trunk(SWIN_TINY, (0, 1), shrink=2),
}
FULL_TRUNKS = {
    "ssd": Trunk(RESNET_50, (3, 4)),
    "faster-rcnn": Trunk(RESNET_50, (1, 2, 3, 4)),
    "swin": Trunk(SWIN_TINY, (0, 1, 2, 3)),
}
POOLED_CELLS = 7


class TwoStageNetwork(TorchvisionNetwork):
    def both_stages(self, images: Tensor) -> tuple[Candidates, Candidates]:
        """The final candidates, and every region proposal before NMS as one nameless class."""
        seen: list[Tensor] = []
        with self.model.backbone.register_forward_hook(
            lambda module, inputs, levels: seen.extend(levels.values())
        ):
            final = self(images)
        rpn, count = self.model.rpn, len(images)
        logits, offsets = concat_box_prediction_layers(*rpn.head(seen))
        grids = [level[:, :1].float() for level in seen]
        anchors = rpn.anchor_generator(ImageList(images, [images.shape[-2:]] * count), grids)
        xyxy = rpn.box_coder.decode(offsets.float(), anchors)
        return final, Candidates(xyxy.view(count, -1, 4), logits.float().view(count, -1, 1))


def build(family: str, light: bool, class_count: int, pretrained: bool) -> nn.Module:
    trunk = TrunkFeatures((LIGHT_TRUNKS if light else FULL_TRUNKS)[family], pretrained)
    if family == "ssd":
        return TorchvisionNetwork(_ssd(ExtraLayers(trunk, 96 if light else 256), class_count))
    return TwoStageNetwork(_faster_rcnn(Pyramid(trunk, 64 if light else 256), light, class_count))


@torch.no_grad()
def _ssd(backbone: ExtraLayers, class_count: int) -> nn.Module:
    anchors = _anchors(backbone.strides, (2, 3.5), (2 / 3, 1, 3 / 2))
    # The size only configures torchvision's own resizing, which is never run.
    model = SSD(backbone, anchors, size=(512, 512), num_classes=class_count + 1)
    # With the usual 10 and 5, boxes move too little in a short run, and duplicates survive NMS.
    model.box_coder.weights = (5.0, 5.0, 4.0, 4.0)
    for conv in (
        *model.head.regression_head.module_list,
        *model.head.classification_head.module_list,
    ):
        conv.weight.normal_(std=0.003)
    for conv in model.head.classification_head.module_list:
        conv.bias.view(-1, class_count + 1)[:, 1:] = RARE_LOGIT - 2
    return model  # type: ignore[no-any-return]


@torch.no_grad()
def _faster_rcnn(backbone: Pyramid, light: bool, class_count: int) -> nn.Module:
    hidden, levels = (256, 1) if light else (1024, len(backbone.strides) - 1)
    model = FasterRCNN(
        backbone,
        rpn_anchor_generator=_anchors(backbone.strides, (4,) if light else (6,), (0.5, 1, 2)),
        rpn_pre_nms_top_n_train=200 if light else 1000,
        rpn_post_nms_top_n_train=96 if light else 256,
        rpn_pre_nms_top_n_test=1500 if light else 3000,
        rpn_post_nms_top_n_test=400 if light else 1000,
        box_roi_pool=MultiScaleRoIAlign(
            list(map(str, range(levels))), POOLED_CELLS, 1 if light else 2
        ),
        box_head=TwoMLPHead(backbone.out_channels * POOLED_CELLS**2, hidden),
        box_predictor=FastRCNNPredictor(hidden, class_count + 1),
    )
    model.rpn.head.cls_logits.bias.fill_(RARE_LOGIT - 1)
    model.roi_heads.box_predictor.cls_score.bias[1:] = -2
    return model  # type: ignore[no-any-return]


def _anchors(
    strides: Sequence[int], sides_in_strides: Sequence[float], aspect_ratios: Sequence[float]
) -> nn.Module:
    sizes = tuple(tuple(side * stride for side in sides_in_strides) for stride in strides)
    generator: nn.Module = AnchorGenerator(sizes, (tuple(aspect_ratios),) * len(sizes))
    return generator
