"""A detector of the pure red cars and pure blue buses that the writers draw."""

import cv2
import numpy as np
import torch

from aeropatch.boxes import Boxes


class ColorDetector:
    def __init__(self, class_names=("car", "bus")):
        self.class_names = class_names

    def detect(self, images, min_score):
        return [self._detect(image, min_score) for image in images]

    def _detect(self, image, min_score):
        rows = []
        for label, channel in enumerate((0, 2)):
            pure = (image[channel] == 1) & (image.sum(0) == 1)
            stats = cv2.connectedComponentsWithStats(pure.cpu().numpy().astype(np.uint8))[2][1:]
            rows += [(x, y, x + w, y + h, label, (n / (w * h)) ** 9) for x, y, w, h, n in stats]
        found = torch.tensor(rows, dtype=torch.float32).reshape(-1, 6)
        found = found[found[:, 5] >= min_score]
        return Boxes.from_xyxy(found[:, :4], found[:, 4], found[:, 5])
