"""A detector made of a preprocessing rule and a network that returns candidates."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from aeropatch.boxes import Boxes
from aeropatch.detectors.folding import folded
from aeropatch.detectors.postprocessing import Postprocessing, clipped
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.detectors.protocol import NMS_IOU, Candidates
from aeropatch.hardware import default_device, fast_dtype, full_precision
from aeropatch.lanes import is_reentrant

__all__ = ["NetworkDetector", "Preprocessing", "clipped", "folded"]


class NetworkDetector:
    """`network` maps (B, 3, H, W) RGB in [0, 1], in its own dtype, to float32 `Candidates`.

    A submodule with the children `conv` and `bn` must apply them in that order: they are folded.
    A network may define `economize(dtype)`, which `accelerated` calls instead of `to(dtype)`,
    and `reentrant = True` if a pass changes nothing in it, so that two may run at once.
    """

    name = ""
    """Short, for display."""
    factory: str | None = None
    """The `module:factory` that built it, if any."""

    def __init__(
        self,
        network: nn.Module,
        class_names: Sequence[str],
        preprocessing: Preprocessing,
        nms_iou: float = NMS_IOU,
        postprocessing: Postprocessing | None = None,
    ) -> None:
        self.network = network.to(default_device()).eval()
        self.class_names = tuple(class_names)
        self.preprocessing = preprocessing
        self.nms_iou = nms_iou
        self.postprocessing = postprocessing or Postprocessing()

    @cached_property
    def reentrant(self) -> bool:
        """A user's subclass may keep state of its own, so it has to say so itself."""
        return type(self).__module__.startswith("aeropatch.") and is_reentrant(self.network)

    def with_network(self, network: nn.Module) -> Self:
        twin = copy.copy(self)
        twin.network = network
        vars(twin).pop("_deployed", None)
        return twin

    def with_input_size(self, input_size: int | None) -> Self:
        """The same weights fed at another size; None is each image's own resolution."""
        twin = self.with_network(self.network)
        twin.preprocessing = self.preprocessing.at_size(input_size)
        return twin

    def accelerated(self) -> Self:
        network = folded(self.network)
        getattr(network, "economize", network.to)(fast_dtype(next(network.parameters()).device))
        return self.with_network(network)

    def input_scale(self, width: int, height: int) -> tuple[float, float]:
        new_width, new_height = self.preprocessing.resized(width, height)
        return new_width / width, new_height / height

    def window_candidates(self, windows: Tensor) -> Candidates:
        weight = next(self.network.parameters())
        inputs = self.preprocessing.padded(windows.to(weight))
        candidates: Candidates = self.network(inputs.contiguous(memory_format=torch.channels_last))
        return candidates

    def candidates(self, images: Tensor) -> Candidates:
        inputs, scale, shift = self.preprocessing.prepared(images)
        return self.window_candidates(inputs).moved(scale, shift)

    @torch.no_grad()
    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        with full_precision():
            return [
                self.postprocessing.boxes(
                    self._deployed.candidates(_as_batch(image)), min_score, self.nms_iou, image
                )
                for image in images
            ]

    @cached_property
    def _deployed(self) -> Self:
        """A folded snapshot of the weights. After training, take a new `with_network`."""
        return self.with_network(folded(self.network))


def _as_batch(image: Tensor) -> Tensor:
    """`image[None]`, but with strides that torch still takes for channels-last, saving a copy."""
    return image.movedim(0, -1)[None].movedim(-1, 1)
