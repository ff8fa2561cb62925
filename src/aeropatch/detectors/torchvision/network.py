"""The parts of a torchvision detector, run without its resizing, thresholds and final NMS."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.models.detection.ssd import SSDFeatureExtractorVGG
from torchvision.ops import clip_boxes_to_image

from aeropatch.detectors.logits import CERTAIN, one_against_rest
from aeropatch.detectors.protocol import Candidates

FAMILIES = (detection.FasterRCNN, detection.ssd.SSD, detection.RetinaNet, detection.FCOS)
MIN_BOX_PX = 1e-2
ECONOMY_PIXELS_PER_PROPOSAL = 512
ECONOMY_MIN_PROPOSALS = 32
Size = tuple[int, int]
"""Height and width."""


class TorchvisionNetwork(nn.Module):
    """(B, 3, H, W) RGB in [0, 1], of any size, to candidates. Normalizes and pads as `model` does.

    Classes start at the model's label `first_label`: by default 1 after a softmax, whose label 0
    is the background, and 0 for RetinaNet and FCOS.
    """

    def __init__(self, model: nn.Module, first_label: int | None = None) -> None:
        super().__init__()
        self.model: Any = model
        softmax = isinstance(model, detection.FasterRCNN | detection.ssd.SSD)
        self.first_label = int(softmax) if first_label is None else first_label
        self.economical = False
        for name in ("image_mean", "image_std"):
            values = torch.tensor(getattr(self.model.transform, name), dtype=torch.float32)
            self.register_buffer(name, values.view(-1, 1, 1), persistent=False)

    def economize(self, dtype: torch.dtype) -> None:
        """Keep proposals in proportion to area: a thousand to a small window is mostly waste."""
        self.economical = True
        self.to(dtype)

    def forward(self, images: Tensor) -> Candidates:
        size = (images.shape[-2], images.shape[-1])
        batch = ImageList(self._normalized(images), [size] * len(images))
        features = self.model.backbone(batch.tensors)
        if isinstance(features, Tensor):
            features = {"0": features}
        if isinstance(self.model, detection.FasterRCNN):
            return self._two_stage(batch, features, size)
        return self._one_stage(batch, list(features.values()), size)

    def _normalized(self, images: Tensor) -> Tensor:
        images = (images - self.get_buffer("image_mean")) / self.get_buffer("image_std")
        transform, (height, width) = self.model.transform, images.shape[-2:]
        right, bottom = -width % transform.size_divisible, -height % transform.size_divisible
        if isinstance(self.model.backbone, SSDFeatureExtractorVGG):
            # Its last convolutions have no padding, and would run out of pixels.
            right = max(right, transform.fixed_size[0] - width)
            bottom = max(bottom, transform.fixed_size[1] - height)
        return functional.pad(images, (0, right, 0, bottom)) if right or bottom else images

    def _one_stage(self, batch: ImageList, features: list[Tensor], size: Size) -> Candidates:
        outputs = {name: part.float() for name, part in self.model.head(features).items()}
        anchors = self._anchors(self.model.anchor_generator, batch, features)
        logits, offsets = outputs["cls_logits"], outputs["bbox_regression"]
        if isinstance(self.model, detection.FCOS):
            xyxy = self.model.box_coder.decode(offsets, anchors)
            logits = _logit_of_geometric_mean(logits, outputs["bbox_ctrness"])
        else:
            xyxy = _decoded(self.model.box_coder, offsets, anchors)
        if isinstance(self.model, detection.ssd.SSD):
            logits = one_against_rest(logits)
        xyxy = clip_boxes_to_image(xyxy, size)
        return Candidates(xyxy, logits[..., self.first_label :], every_class=True)

    def _two_stage(self, batch: ImageList, features: dict[str, Tensor], size: Size) -> Candidates:
        heads = self.model.roi_heads
        proposals = self._proposals(batch, list(features.values()), size)
        # RoI pooling has no bfloat16 kernel, and its coordinates need more digits anyway.
        maps = {name: level.float() for name, level in features.items()}
        pooled = heads.box_roi_pool(maps, proposals, batch.image_sizes).to(batch.tensors.dtype)
        logits, offsets = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_coder.decode_single(offsets.float(), torch.cat(proposals))
        boxes = clip_boxes_to_image(boxes.unflatten(1, (-1, 4))[:, self.first_label :], size)
        logits = one_against_rest(logits.float())[:, self.first_label :]
        empty = (boxes[..., 2:] - boxes[..., :2]).amin(-1) < MIN_BOX_PX
        counts = [len(part) for part in proposals]
        logits = _stacked(logits.masked_fill(empty, -CERTAIN), counts, fill=-CERTAIN)
        boxes = _stacked(boxes, counts, fill=0)
        best = boxes.gather(2, logits.argmax(-1)[..., None, None].repeat(1, 1, 1, 4))[:, :, 0]
        return Candidates(best, logits, every_class=True, class_xyxy=boxes)

    @torch.no_grad()
    def _proposals(self, batch: ImageList, features: list[Tensor], size: Size) -> list[Tensor]:
        rpn = self.model.rpn
        levels, level_offsets = rpn.head(features)
        counts = [level.shape[1] * level.shape[2] * level.shape[3] for level in levels]
        objectness, offsets = concat_box_prediction_layers(levels, level_offsets)
        anchors = self._anchors(rpn.anchor_generator, batch, features)
        boxes = _decoded(rpn.box_coder, offsets.float().view(len(features[0]), -1, 4), anchors)
        proposals: list[Tensor]
        proposals, _ = rpn.filter_proposals(boxes, objectness.float(), batch.image_sizes, counts)
        if self.economical:
            limit = max(size[0] * size[1] // ECONOMY_PIXELS_PER_PROPOSAL, ECONOMY_MIN_PROPOSALS)
            proposals = [part[:limit] for part in proposals]
        # An empty box, which is never reported, stands in where the RPN proposes nothing.
        return [functional.pad(part, (0, 0, 0, 1)) for part in proposals]

    def _anchors(self, generator: nn.Module, batch: ImageList, features: list[Tensor]) -> Tensor:
        """(N, 4) float32, whatever the features' dtype, and the same size in every window."""
        grids = [level[:1, :1].detach().float() for level in features]
        anchors: Tensor = generator(ImageList(batch.tensors, batch.image_sizes[:1]), grids)[0]
        if type(generator) is not DefaultBoxGenerator:
            return anchors
        # SSD's boxes are fractions of the image, so a window would shrink them.
        (height, width), fixed = batch.tensors.shape[-2:], self.model.transform.fixed_size
        centers, half = (anchors[:, :2] + anchors[:, 2:]) / 2, (anchors[:, 2:] - anchors[:, :2]) / 2
        half = half * half.new_tensor([fixed[0] / width, fixed[1] / height])
        return torch.cat([centers - half, centers + half], dim=1)


def _decoded(coder: Any, offsets: Tensor, anchors: Tensor) -> Tensor:
    """(B, N, 4) offsets from (N, 4) anchors, as xyxy."""
    boxes: Tensor = coder.decode_single(offsets.flatten(0, 1), anchors.repeat(len(offsets), 1))
    return boxes.view(len(offsets), -1, 4)


def _stacked(rows: Tensor, counts: list[int], fill: float) -> Tensor:
    if len(counts) == 1:
        return rows[None]
    return pad_sequence(list(rows.split(counts)), batch_first=True, padding_value=fill)


def _logit_of_geometric_mean(first: Tensor, second: Tensor) -> Tensor:
    """The logit of FCOS's score, sqrt(sigmoid(first) * sigmoid(second))."""
    log_score = ((functional.logsigmoid(first) + functional.logsigmoid(second)) / 2).clamp(
        max=-1e-7
    )
    return log_score - torch.log1p(-log_score.exp())
