"""Any model that follows MAITE's object detection protocol. MAITE itself is not needed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.detectors.identity import Identity, fingerprint, source_hash
from aeropatch.errors import InputError


def is_maite_model(model: object) -> bool:
    metadata = getattr(model, "metadata", None)
    return callable(model) and isinstance(metadata, Mapping) and "id" in metadata


class MaiteDetector:
    """Gives the model one float32 (3, H, W) image in [0, 1] at a time, on the CPU."""

    def __init__(self, model: Any, names: Sequence[str] | None = None) -> None:
        self.model, self.name = model, str(model.metadata["id"])
        by_label = dict(enumerate(names)) if names else model.metadata.get("index2label")
        if not by_label:
            raise InputError(f"{self.name} names no classes. Add index2label to its metadata.")
        self._positions = {int(label): at for at, label in enumerate(sorted(by_label, key=int))}
        self.class_names = tuple(str(by_label[label]) for label in sorted(by_label, key=int))

    @property
    def identity(self) -> Identity:
        hashed = fingerprint(self.model, self.name, self.class_names, source_hash(self.model))
        return Identity(name=self.name, fingerprint=hashed)

    @torch.no_grad()
    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        found = [self._boxes(self.model([image.cpu()])[0]) for image in images]
        return [boxes[boxes.confidence >= min_score].by_score() for boxes in found]

    def _boxes(self, target: Any) -> Boxes:
        labels, scores = _tensor(target.labels).long().tolist(), _tensor(target.scores).float()
        if not labels:
            return Boxes.empty()
        if unknown := set(labels) - self._positions.keys():
            raise InputError(f"{self.name} gave label {min(unknown)}. Add it to its index2label.")
        positions = torch.tensor([self._positions[label] for label in labels])
        if scores.ndim == 2:  # A column for each class.
            columns = positions if scores.shape[1] == len(self._positions) else torch.tensor(labels)
            scores = scores.gather(1, columns[:, None])[:, 0]
        return Boxes.from_xyxy(_tensor(target.boxes).float(), positions, scores)


def _tensor(values: object) -> Tensor:
    return (
        values.detach().cpu() if isinstance(values, Tensor) else torch.tensor(numpy.array(values))
    )
