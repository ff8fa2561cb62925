"""A detector behind defenses, with whichever capabilities the detector has."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from aeropatch.boxes import Boxes
from aeropatch.defenses.gradients import straight_through
from aeropatch.detectors import (
    Accelerable,
    Candidates,
    Detector,
    Identity,
    WhiteBox,
    Windowed,
    identify,
    load_detector,
)
from aeropatch.detectors.identity import fingerprint, source_hash
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.errors import InputError
from aeropatch.lanes import is_reentrant

Defense = Callable[[Tensor], Tensor]
"""Maps (B, 3, H, W) RGB in [0, 1] to the same shape, and leaves its input intact.

It may have a `name`, and an `accelerated()` that gives a faster copy for searching. If its result
carries no gradient, gradients pass straight through it.
"""


class Defended:
    """Defenses run in order, after the detector's resizing where that is known."""

    def __init__(self, undefended: Detector, defenses: Sequence[Defense]) -> None:
        self.undefended, self.defenses = undefended, tuple(defenses)
        self.class_names = undefended.class_names

    @property
    def reentrant(self) -> bool:
        return is_reentrant(self.undefended, *self.defenses)

    @cached_property
    def identity(self) -> Identity:
        inner, defenses = identify(self.undefended), self.defenses
        kinds = [(type(defense).__name__, source_hash(defense)) for defense in defenses]
        return Identity(
            name=" + ".join([inner.name, *map(_name, defenses)]),
            fingerprint=fingerprint(inner.fingerprint, defenses, kinds),
        )

    def with_input_size(self, input_size: int | None) -> "Defended":
        return wrap(load_detector(self.undefended, input_size or "native"), self.defenses)

    @torch.no_grad()
    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Boxes]:
        shown = [self._shown(image[None]) for image in images]
        found = self.undefended.detect([view[0] for view, _ in shown], min_score)
        return [boxes.moved(back) for boxes, (_, back) in zip(found, shown, strict=True)]

    def _shown(self, images: Tensor) -> tuple[Tensor, tuple[float, float]]:
        """What the detector gets, and the scale that brings its boxes back."""
        resizing = resizing_of(self.undefended, images.shape[3], images.shape[2])
        resized, back, _ = resizing.prepared(images)
        return self._filtered(resized), back

    def _filtered(self, images: Tensor) -> Tensor:
        for defense in self.defenses:
            result = defense(images)
            if result.shape != images.shape:
                raise InputError(
                    f"Defense {_name(defense)} turned images of shape {tuple(images.shape)} into "
                    f"{tuple(result.shape)}. It must keep the shape, so that boxes stay in place."
                )
            images = result if result.requires_grad else straight_through(result, images)
        return images


class DefendedWhiteBox(Defended):
    undefended: WhiteBox

    def candidates(self, images: Tensor) -> Candidates:
        shown, back = self._shown(images)
        return self.undefended.candidates(shown).moved(back)

    def accelerated(self) -> "DefendedWhiteBox":
        inner = self.undefended
        inner = inner.accelerated() if isinstance(inner, Accelerable) else inner
        defenses = [d.accelerated() if hasattr(d, "accelerated") else d for d in self.defenses]
        return _white_box(inner, defenses)


class DefendedWindowed(DefendedWhiteBox):
    undefended: Windowed

    def input_scale(self, width: int, height: int) -> tuple[float, float]:
        return self.undefended.input_scale(width, height)

    def window_candidates(self, windows: Tensor) -> Candidates:
        return self.undefended.window_candidates(self._filtered(windows))


def wrap(detector: Detector, defenses: Sequence[Defense]) -> Defended:
    """On a detector that is already defended, the new defenses come first."""
    if isinstance(detector, Defended):
        return wrap(detector.undefended, (*defenses, *detector.defenses))
    if isinstance(detector, WhiteBox):
        return _white_box(detector, defenses)
    return Defended(detector, defenses)


def _white_box(detector: WhiteBox, defenses: Sequence[Defense]) -> DefendedWhiteBox:
    kind = DefendedWindowed if isinstance(detector, Windowed) else DefendedWhiteBox
    return kind(detector, defenses)


def resizing_of(detector: Detector, width: int, height: int) -> Preprocessing:
    """The detector's resizing of such an image, without padding. No resizing if it is unknown."""
    own = getattr(getattr(detector, "card", detector), "preprocessing", None)
    if isinstance(own, Preprocessing):
        return own.replace(multiple=1, fixed_canvas=False)
    if isinstance(detector, Windowed):
        x, y = detector.input_scale(width, height)
        size = max(round(width * x), 1), max(round(height * y), 1)
        # A detector that scales every image by one factor would do so a second time.
        if size != (width, height) and detector.input_scale(*size) == (1, 1):
            keeps_shape = math.isclose(x, y, rel_tol=0.02)
            box = (max(size), None) if keeps_shape else size
            return Preprocessing(
                input_size=box[0], input_height=box[1], stretch=not keeps_shape, multiple=1
            )
    return Preprocessing(multiple=1)


def _name(defense: Defense) -> str:
    return str(getattr(defense, "name", getattr(defense, "__name__", type(defense).__name__)))
