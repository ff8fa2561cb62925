"""What a detector learns while it is hardened, and which of its weights are kept."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from aeropatch.boxes import Boxes
from aeropatch.detectors import Trainable, Windowed
from aeropatch.hardening.distillation import distillation_loss, has_fixed_candidates
from aeropatch.hardening.lessons import Lessons
from aeropatch.hardening.opponent import fastest
from aeropatch.hardware import default_device
from aeropatch.metrics.precision import OPERATING_SCORE
from aeropatch.sample import Sample
from aeropatch.settings.hardening import Method
from aeropatch.training.crops import Batch
from aeropatch.training.loop import Objective
from aeropatch.training.supervised import batch_loss
from aeropatch.training.validation import mean_ap50

CLEAN_TOLERANCE = 0.02
"""A fall in validation ap50 that chance explains on a few images."""
DOUBTFUL_SCORE = 0.15
"""From here to the operating score, a teacher's detection is neither object nor background."""


class Student:
    """Under either method, the teacher speaks for every class but `class_id`."""

    def __init__(
        self,
        detector: Trainable,
        lessons: Callable[[Windowed | None], Lessons],
        val: Sequence[Sample],
        method: Method,
        class_id: int,
    ) -> None:
        """`lessons` makes them, given the teacher if its answers are needed."""
        self._detector, self._val, teacher = detector, val, fastest(detector)
        self.distills = method == "teacher" and has_fixed_candidates(teacher)
        self._lessons = lessons(teacher if self.distills or len(detector.class_names) > 1 else None)
        self._class_id = class_id
        self._clean_ap50 = mean_ap50(detector, val)

    @property
    def objective(self) -> Objective[int]:
        # A batch depends on the live network, which only the loss is given.
        return Objective(
            batches=lambda step: step,
            loss=self._loss,
            score=self._score,
            score_name="fall in clean ap50 beyond chance",
        )

    def _loss(self, network: nn.Module, step: int) -> Tensor:
        _as_deployed(network)
        student = self._detector.with_network(network)
        lesson = self._lessons.prepare(step, lambda: student)
        if self.distills and lesson.answers:
            return distillation_loss(student.window_candidates(lesson.patched), lesson.answers)
        truth = [boxes.to(default_device()) for boxes in lesson.truth]
        if lesson.answers:
            found = lesson.answers.detections(DOUBTFUL_SCORE)
            truth = [self._completed(*pair) for pair in zip(truth, found, strict=True)]
        return batch_loss(self._detector, network, Batch(lesson.patched, truth))

    def _completed(self, truth: Boxes, found: Boxes) -> Boxes:
        others = found[found.labels != self._class_id]
        ignore = torch.cat([truth.ignored, others.confidence < OPERATING_SCORE])
        return replace(Boxes.concatenate([truth, others]), scores=None, ignore=ignore)

    def _score(self, network: nn.Module) -> float:
        """0 unless clean accuracy fell, so that the most trained harmless weights are kept.

        The pool is no fair judge: a model scores best on it just when it has fallen behind.
        """
        ap50 = mean_ap50(self._detector.with_network(network), self._val)
        return min(ap50 - self._clean_ap50 + CLEAN_TOLERANCE, 0)


def _as_deployed(network: nn.Module) -> None:
    """Crops around patches are nothing like the images that BatchNorm will meet in service."""
    if network.training:
        network.eval()
