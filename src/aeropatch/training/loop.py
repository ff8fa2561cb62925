"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from aeropatch import distributed, progress
from aeropatch.hardware import fast_dtype
from aeropatch.training.state import History, TrainingState, Validation, float_tensors

AnyBatch = TypeVar("AnyBatch")
WARMUP_SHARE = 0.03
FINAL_RATE_SHARE = 0.02
MAX_GRADIENT_NORM = 5.0
CHECKPOINT_EVERY_S = 20.0
"""Times the seconds that saving takes, where a large network needs more than one."""
VALIDATIONS = 8
MIN_STEPS_BETWEEN_VALIDATIONS = 50
MAX_VALIDATION_SHARE = 0.08
"""Of a budget in seconds. A validation that would pass it is skipped, except the last."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Objective(Generic[AnyBatch]):
    """What to learn from, and what counts as better."""

    batches: Callable[[int], AnyBatch]
    """The step's number to this process's batch."""
    loss: Callable[[nn.Module, AnyBatch], Tensor]
    """A scalar to lower. It runs under autocast, on the network in training mode."""
    score: Callable[[nn.Module], float]
    """Higher is better. Every process calls it, with the averaged network in eval mode."""
    score_name: str = "validation score"


@dataclass(frozen=True)
class Schedule:
    """Give `steps` or `seconds`. Seconds include validation, and the time before a kill."""

    learning_rate: float
    steps: int | None = None
    seconds: float | None = None
    seed: int = 0
    score_start: bool = False
    """Let the starting weights compete, so that the result never scores below them."""

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.seconds is None):
            raise ValueError("A schedule needs either steps or seconds.")

    def rate(self, share_done: float) -> float:
        """A linear warm-up, then half a cosine."""
        warmup = min(0.1 + share_done / WARMUP_SHARE, 1)
        decay = (1 + math.cos(math.pi * share_done)) / 2
        return self.learning_rate * warmup * (FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * decay)


@dataclass(frozen=True)
class Outcome:
    network: nn.Module
    """The averaged weights that scored best, in eval mode."""
    history: History
    diverged: bool
    """Whether the run stopped early because the loss or a gradient was not finite."""


def fit(
    network: nn.Module,
    objective: Objective[AnyBatch],
    schedule: Schedule,
    checkpoint: Path | None = None,
) -> Outcome:
    """Train a copy of `network`. Where `checkpoint` exists, go on from it."""
    run = _Run(network, objective, schedule, checkpoint)
    with torch.random.fork_rng(devices=[run.device] if run.device.type == "cuda" else []):
        diverged = not run.train()
        run.validate()
    return Outcome(run.state.best, run.state.history, diverged)


class _Run(Generic[AnyBatch]):
    def __init__(
        self,
        network: nn.Module,
        objective: Objective[AnyBatch],
        schedule: Schedule,
        checkpoint: Path | None,
    ) -> None:
        started = time.monotonic()
        self.objective, self.schedule, self.checkpoint = objective, schedule, checkpoint
        self.device = next(network.parameters()).device
        self.state = TrainingState(network)
        self.state.restore(checkpoint)
        self.steps, self._saved_at_s = self.state.history.steps, self.state.history.seconds
        self._saving_s = 0.0
        self._clock_zero = started - self.state.history.seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._clock_zero

    def train(self) -> bool:
        """Spend the budget. False if a step was not finite."""
        if self.schedule.score_start and self.steps == 0:
            self.validate()
        with progress.task("Training") as update:
            while True:
                share_done, validation_due = distributed.from_leader(self._plan())
                if share_done >= 1 and self.steps:
                    return True
                if validation_due:
                    self.validate()
                    continue
                loss = self._step(self.schedule.rate(min(share_done, 1)))
                if loss is None:
                    return False
                update(share_done, f"step {self.steps}, loss {loss:.3f}")
                if self.seconds - self._saved_at_s >= CHECKPOINT_EVERY_S * max(self._saving_s, 1):
                    self._save()

    def _plan(self) -> tuple[float, bool]:
        """The share of the budget that is spent, and whether to validate now."""
        history, budget_s = self.state.history, self.schedule.seconds
        last = history.validations[-1] if history.validations else _NEVER
        rested = self.steps - last.step >= MIN_STEPS_BETWEEN_VALIDATIONS
        if budget_s is None:
            share_done = self.steps / (self.schedule.steps or 1)
            return share_done, rested and self.steps - last.step >= self.steps_between_validations
        cost_s = history.validation_seconds / max(len(history.validations), 1)
        share_done = self.seconds / max(budget_s - cost_s, 1e-9)
        affordable = history.validation_seconds <= MAX_VALIDATION_SHARE * self.seconds
        waited = self.seconds - last.seconds >= budget_s / VALIDATIONS
        return share_done, rested and affordable and waited and self.seconds + 3 * cost_s < budget_s

    @property
    def steps_between_validations(self) -> int:
        return (self.schedule.steps or 0) // VALIDATIONS

    def _step(self, rate: float) -> float | None:
        """One update. None, with the averaged weights untouched, if it was not finite."""
        state, dtype = self.state, fast_dtype(self.device)
        # Dropout and torchvision's samplers draw globally; this makes a resumed run repeat them.
        torch.manual_seed(hash((self.schedule.seed, self.steps, distributed.rank())) % 2**63)
        batch = self.objective.batches(self.steps)
        state.hasten_statistics(self.steps)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            loss = self.objective.loss(state.live, batch)
        state.optimizer.zero_grad()
        loss.backward()
        loss = _share_gradients(state.weights, loss.detach())
        norm = nn.utils.clip_grad_norm_(state.weights, MAX_GRADIENT_NORM, foreach=True)
        if not (loss + norm).isfinite():
            return None
        for group in state.optimizer.param_groups:
            group["lr"] = rate
        state.optimizer.step()
        state.update_average(self.steps)
        self.steps += 1
        return float(loss)

    def validate(self) -> None:
        state, started_s = self.state, self.seconds
        if state.history.validations and state.history.validations[-1].step == self.steps:
            return
        # Each process has gathered BatchNorm statistics of its own.
        distributed.average(float_tensors(state.average))
        score = distributed.from_leader(self.objective.score(state.average))
        latest = Validation(step=self.steps, seconds=self.seconds, score=score)
        state.history = state.history.replace(
            validations=(*state.history.validations, latest),
            validation_seconds=state.history.validation_seconds + self.seconds - started_s,
        )
        if state.history.best == latest:
            state.best.load_state_dict(state.average.state_dict())
        name = self.objective.score_name
        log.info("Step %d, %.0f s: %s %.3f", self.steps, self.seconds, name, score)
        self._save()

    def _save(self) -> None:
        self._saved_at_s = self.seconds
        self.state.history = self.state.history.replace(steps=self.steps, seconds=self.seconds)
        if self.checkpoint is not None:
            self.state.save(self.checkpoint)
        self._saving_s = self.seconds - self._saved_at_s


_NEVER = Validation(step=0, seconds=0, score=0)


def _share_gradients(weights: list[nn.Parameter], loss: Tensor) -> Tensor:
    """Average the gradients and the loss over the processes, in one exchange."""
    if distributed.world_size() == 1:
        return loss
    for weight in weights:
        if weight.grad is None:  # A batch without objects leaves some heads unused.
            weight.grad = torch.zeros_like(weight)
    parts = [weight.grad for weight in weights if weight.grad is not None] + [loss.float()]
    flat = torch.cat([part.flatten() for part in parts])
    distributed.average([flat])
    for part, mean in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
        part.copy_(mean.view(part.shape))
    return parts[-1]
