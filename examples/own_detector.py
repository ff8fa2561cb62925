"""Your own detector. Try: aeropatch audit DATA --detector examples/own_detector.py:build"""

import torch
from torch.nn.functional import avg_pool2d

from aeropatch.detectors import Candidates


class BrightObjects:
    """Finds 32-pixel objects that are brighter than their surroundings."""

    class_names = ("aircraft",)

    def candidates(self, images):
        """Optional, and all that a search needs: differentiable scores for (B, 3, H, W) images."""
        gray = images.mean(1, keepdim=True)
        inner, outer = (avg_pool2d(gray, side, 4, side // 2, False, False) for side in (32, 64))
        ys, xs = (4.0 * torch.arange(count, device=gray.device) for count in inner.shape[2:])
        centers = torch.cartesian_prod(ys, xs).flip(1).expand(len(images), -1, -1)
        logits = 30 * (inner - outer - 0.15).flatten(1)[..., None]
        return Candidates(torch.cat([centers - 16, centers + 16], dim=2), logits)

    def detect(self, images, min_score):
        """Required: the final boxes in each (3, H, W) RGB image, whose values are in [0, 1]."""
        return [self.candidates(image[None]).detections(min_score, 0.1)[0] for image in images]


def build():
    return BrightObjects()
