"""A mask model's file: safetensors, with a JSON card among its metadata."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import safetensors.torch
import torch
from pydantic import Field, JsonValue
from torch import nn

from aeropatch.defenses.segmenter import Segmenter
from aeropatch.detectors.cards import Card
from aeropatch.detectors.preprocessing import Preprocessing
from aeropatch.errors import InputError
from aeropatch.hardware import default_device

MASK_FORMAT_VERSION = 1
_MAKE_ONE = "Make one with `aeropatch train-mask`."


class MaskCard(Card):
    KEY = "aeropatch.mask"
    IF_MISSING = f"is not a mask model, or it is damaged. {_MAKE_ONE}"

    format_version: int = MASK_FORMAT_VERSION
    resizing: Preprocessing = Preprocessing(multiple=1)
    """Brings an image to the scale at which the model was trained."""
    threshold: Annotated[float, Field(ge=0.5, le=1)] = 0.5
    """A region that scores above this raises the alarm."""
    paint: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The grey that the mask defense paints with."""
    provenance: dict[str, JsonValue] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class MaskModel:
    segmenter: nn.Module
    card: MaskCard

    def save(self, path: Path) -> None:
        self.card.write(path, self.segmenter.state_dict())


def new_segmenter(seed: int = 0) -> Segmenter:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Segmenter().to(default_device()).eval()


def load_mask_model(path: Path) -> MaskModel:
    """Runs no code from the file."""
    if not path.is_file():
        raise InputError(f"There is no mask model at {path}. {_MAKE_ONE}")
    card, segmenter = MaskCard.read(path), new_segmenter()
    tensors = safetensors.torch.load_file(path)
    try:
        segmenter.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path} is damaged: its weights do not fit. Copy it again.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} is damaged: some weights are not finite. Copy it again.")
    return MaskModel(segmenter, card)
