"""Views stacked, staged and shown to a detector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from aeropatch.detectors import Candidates
from aeropatch.hardware import default_device
from aeropatch.render.conditions import Staging, stage
from aeropatch.render.placement import Sites
from aeropatch.sample import Pixels, as_tensor
from aeropatch.search.victim import PADDING_GREY, Victim
from aeropatch.search.views import View
from aeropatch.threat import Threat


@dataclass(frozen=True, eq=False)
class Batch:
    """Windows of one side, or one whole image. Tensors are padded to the fullest view."""

    views: Sequence[View]
    staging: Staging

    @classmethod
    def draw(cls, views: Sequence[View], threat: Threat, rng: np.random.Generator) -> "Batch":
        sites = Sites.concatenate([view.sites for view in views])
        canvases = np.repeat(np.arange(len(views)), [len(view.sites) for view in views])
        return cls(views, stage(replace(sites, canvases=canvases), threat, rng))

    @property
    def side_px(self) -> int | None:
        return self.views[0].side_px

    @property
    def pixel_bytes(self) -> int:
        return sum(view.pixels.nbytes for view in self.views)

    @cached_property
    def objects(self) -> Tensor:
        """(B, N, 4) xyxy of every object; padding has no area."""
        return _padded([_envelopes(view) for view in self.views])

    @cached_property
    def targets(self) -> Tensor:
        """(B, T, 4) xyxy of the scored objects."""
        return _padded([_envelopes(view)[view.scored] for view in self.views])

    @cached_property
    def zones(self) -> Tensor:
        """(B, T, 4) xyxy around the scored objects and their pieces."""
        return _padded([view.zones[view.scored] for view in self.views])

    @cached_property
    def present(self) -> Tensor:
        """(B, T) 1 for a target and 0 for padding."""
        return _padded([np.ones(view.scored.sum()) for view in self.views])

    @cached_property
    def _canvas(self) -> Pixels:
        sizes = [view.window_size or view.pixels.shape[1::-1] for view in self.views]
        width, height = np.max(sizes, axis=0)
        canvas = np.full((len(sizes), height, width, 3), round(PADDING_GREY * 255), dtype=np.uint8)
        for layer, view in zip(canvas, self.views, strict=True):
            layer[: view.pixels.shape[0], : view.pixels.shape[1]] = view.pixels
        return canvas

    def render(self, textures: Sequence[Tensor] | None) -> Tensor:
        return self.staging.render(as_tensor(self._canvas, default_device()), textures)

    def look(self, victim: Victim, textures: Sequence[Tensor] | None) -> Candidates:
        """The victim's candidates on the patched views, in the views' own pixels."""
        return self.show(victim, self.render(textures))

    def show(self, victim: Victim, images: Tensor) -> Candidates:
        """As `look`, for images that `render` made."""
        height, width = self._canvas.shape[1:3]
        shrink = (images.shape[3] / width, images.shape[2] / height)
        back = (1 / shrink[0], 1 / shrink[1])
        if self.side_px is None:
            return victim.model.candidates(images).moved(back)
        sizes = np.array([view.window_size for view in self.views])
        if (sizes == self.side_px).all():
            return victim.window_candidates(images).moved(back)
        candidates = victim.window_candidates(_resized(images, sizes * shrink, self.side_px))
        to_view = _padded(list(np.tile(sizes / self.side_px, 2)[:, None]))
        own = candidates.class_xyxy
        return replace(
            candidates,
            xyxy=candidates.xyxy * to_view,
            class_xyxy=None if own is None else own * to_view[:, :, None],
        )


def _resized(images: Tensor, sizes: NDArray[Any], side_px: int) -> Tensor:
    """Each image's top-left `sizes` pixels, as the detector's preprocessing would scale them."""
    if (sizes == sizes[0]).all():
        return functional.interpolate(images, (side_px, side_px), mode="bilinear")
    parts = [
        functional.interpolate(image[..., :height, :width], (side_px, side_px), mode="bilinear")
        for image, (width, height) in zip(images.split(1), sizes.round().astype(int), strict=True)
    ]
    return torch.cat(parts)


def _envelopes(view: View) -> NDArray[np.float32]:
    return np.hstack([view.corners.min(1), view.corners.max(1)])


def _padded(rows: Sequence[NDArray[Any]]) -> Tensor:
    table = np.zeros((len(rows), max(1, *map(len, rows)), *rows[0].shape[1:]), dtype=np.float32)
    for line, values in zip(table, rows, strict=True):
        line[: len(values)] = values
    return torch.from_numpy(table).to(default_device(), non_blocking=True)
