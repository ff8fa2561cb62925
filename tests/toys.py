"""Tiny datasets and detectors whose right answers are known."""

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from aeropatch.boxes import Boxes
from aeropatch.data import Dataset
from aeropatch.detectors import Candidates
from aeropatch.sample import ArrayImage, Labels, Sample

SIDE = 24


def boxes_of(rows, scores=None, labels=None):
    xyxy = torch.tensor(rows, dtype=torch.float32).reshape(-1, 4)
    labels = torch.zeros(len(xyxy)) if labels is None else torch.tensor(labels)
    return Boxes.from_xyxy(xyxy, labels, None if scores is None else torch.tensor(scores))


def sample_of(boxes, size=(128, 128), name="a.png", pixels=None, **fields):
    pixels = np.zeros((size[1], size[0], 3), np.uint8) if pixels is None else pixels
    return Sample(name, ArrayImage(pixels), Labels.from_boxes(boxes), name, **fields)


def red_squares(images=12, size=256, objects=4):
    """Red squares on dark noise, on the grid of `RedSquareDetector`."""
    samples = []
    for index in range(images):
        rng = np.random.default_rng(index)
        pixels = rng.integers(40, size=(size, size, 3), dtype=np.uint8)
        cells = rng.permutation((size // 64) ** 2)[:objects]
        corners = (
            np.stack(np.divmod(cells, size // 64), 1) * 64 + rng.integers(2, 8, (objects, 2)) * 4
        )
        for x, y in corners:
            pixels[y : y + SIDE, x : x + SIDE] = (255, 0, 0)
        boxes = boxes_of(np.hstack([corners, corners + SIDE]).tolist())
        samples.append(sample_of(boxes, name=f"{chr(97 + index)}.png", pixels=pixels))
    return Dataset(tuple(samples), ("square",), source="squares")


class RedSquareDetector:
    """Scores mean redness. A grey 8% patch leaves a score of 0.83, a green one 0.17."""

    class_names = ("square",)

    def candidates(self, images):
        redness = functional.avg_pool2d(images[:, :1] - images[:, 1:2], SIDE, 4)[:, 0]
        rows, columns = (torch.arange(n, device=images.device) * 4.0 for n in redness.shape[1:])
        low = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(1, -1, 2)
        xyxy = torch.cat([low, low + SIDE], -1).expand(len(images), -1, -1)
        return Candidates(xyxy, 40 * (redness.flatten(1)[..., None] - 0.88))

    def detect(self, images, min_score):
        return [self.candidates(image[None]).detections(min_score)[0] for image in images]


def write_dota(dataset, folder):
    for name in ("images", "labelTxt"):
        (folder / name).mkdir(parents=True)
    for sample in dataset.samples:
        stem = sample.name.rsplit("/")[-1].rsplit(".", 1)[0]
        Image.fromarray(sample.image.read()).save(folder / "images" / f"{stem}.png")
        rows = zip(sample.labels.corners.reshape(-1, 8), sample.labels.class_ids, strict=True)
        lines = [f"{' '.join(map(str, row))} {dataset.class_names[i]} 0\n" for row, i in rows]
        (folder / "labelTxt" / f"{stem}.txt").write_text("".join(lines))
    return folder
