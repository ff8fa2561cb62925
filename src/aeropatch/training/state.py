"""Everything that a training run must remember to go on after a kill. No pickle is involved."""

import copy
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from aeropatch import distributed
from aeropatch.errors import InputError
from aeropatch.files import write_bytes
from aeropatch.schema import Record

CHECKPOINT_FORMAT_VERSION = 1
WEIGHT_DECAY = 0.05
AVERAGE_HORIZON_SHARE = 0.05
"""The averaged weights remember about this share of the steps so far."""


class Validation(Record):
    step: int
    seconds: float
    score: float


class History(Record):
    format_version: int = CHECKPOINT_FORMAT_VERSION
    steps: int = 0
    seconds: float = 0
    validation_seconds: float = 0
    """Of all validations together."""
    validations: tuple[Validation, ...] = ()

    @property
    def best(self) -> Validation | None:
        """The highest score; among equals, the most trained."""
        return max(self.validations, key=lambda one: (one.score, one.step), default=None)


class TrainingState:
    """The live weights, their moving average, the best average so far, and the optimizer."""

    def __init__(self, network: nn.Module) -> None:
        self.live = copy.deepcopy(network).train()
        self.live.to(memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.live).eval()
        self.best = copy.deepcopy(self.average)
        self._average_and_live = float_tensors(self.average), float_tensors(self.live)
        self.history = History()
        if not any(weight.requires_grad for weight in self.live.parameters()):
            self.live.requires_grad_(True)
        self.weights = [weight for weight in self.live.parameters() if weight.requires_grad]
        groups = [
            {"params": [one for one in self.weights if one.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [one for one in self.weights if one.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        norms = (part for part in self.live.modules() if isinstance(part, nn.BatchNorm2d))
        self._momenta = {norm: norm.momentum or 0.0 for norm in norms}

    def hasten_statistics(self, steps_done: int) -> None:
        """At its usual momentum, BatchNorm would lag so far that a short run detected nothing."""
        for norm, momentum in self._momenta.items():
            norm.momentum = max(momentum, _newest_share(steps_done))

    @torch.no_grad()
    def update_average(self, steps_done: int) -> None:
        torch._foreach_lerp_(*self._average_and_live, _newest_share(steps_done))

    def save(self, path: Path) -> None:
        if distributed.is_leader():
            write_bytes(path, self._encoded())

    def restore(self, path: Path | None) -> None:
        """Continue from the leader's checkpoint, or else start from the leader's weights."""
        content = None
        if distributed.is_leader() and path is not None and path.exists():
            content = path.read_bytes()
        elif distributed.is_leader() and distributed.world_size() > 1:
            content = self._encoded()
        if (content := distributed.from_leader(content)) is None:
            return
        try:
            self._decode(safetensors.torch.load(content))
        except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot resume from {path}: it is damaged, or from a newer aeropatch. "
                "Delete it to start again."
            ) from error

    def _networks(self) -> nn.Module:
        return nn.ModuleDict({"live": self.live, "average": self.average, "best": self.best})

    def _encoded(self) -> bytes:
        tensors = self._networks().state_dict()
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": value for name, value in moments.items()}
        history = bytearray(self.history.model_dump_json().encode())
        tensors["history"] = torch.frombuffer(history, dtype=torch.uint8)
        copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        return safetensors.torch.save(copies)

    def _decode(self, tensors: dict[str, Tensor]) -> None:
        self.history = History.model_validate_json(tensors.pop("history").numpy().tobytes())
        if self.history.format_version > CHECKPOINT_FORMAT_VERSION:
            raise ValueError("newer format")
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        moments: dict[int, dict[str, Tensor]] = {}
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            _, index, name = key.split(".")
            value = tensors.pop(key)
            if name != "step":
                # Fused Adam walks raw memory, so a moment must be laid out as its weight is.
                value = torch.empty_like(weights[int(index)]).copy_(value)
            moments.setdefault(int(index), {})[name] = value
        self._networks().load_state_dict(tensors)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


def _newest_share(steps_done: int) -> float:
    return 1 / (1 + AVERAGE_HORIZON_SHARE * steps_done)


def float_tensors(network: nn.Module) -> list[Tensor]:
    """The weights and running statistics, in a fixed order."""
    return [value for value in network.state_dict().values() if value.is_floating_point()]
