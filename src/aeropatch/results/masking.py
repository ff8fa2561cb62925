"""Signs that a detector's gradients mislead the search, which makes an audit too kind to it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aeropatch.metrics.figures import Metric, damage
from aeropatch.patch import Origin
from aeropatch.results.evaluation import CLEAN, Evaluation
from aeropatch.results.verdict import MASKING_WARNING, MIN_GAIN, SEVERE_GAIN, Finding, compared

METRICS: tuple[Metric, ...] = ("ap50", "hidden")
MIN_STEPS = 20
"""A shorter search that gets nowhere says nothing about gradients."""


class AreaProbe(NamedTuple):
    """AORR on validation images, with pieces of `factor` times the area.

    AORR, since it moves as soon as scores do, long before AP or the share hidden.
    """

    factor: float
    patch: float
    control: float
    """The higher of grey and noise."""

    @property
    def has_room(self) -> bool:
        return 1 - self.control > SEVERE_GAIN

    @property
    def helped(self) -> bool:
        return self.has_room and self.patch - self.control >= SEVERE_GAIN

    @property
    def text(self) -> str:
        return (
            f"At {self.factor:g} times the area, a searched patch takes {self.patch:.0%} off the "
            f"validation objects' scores, and mere covering {self.control:.0%}."
        )


def has_stalled(searches: Sequence[Origin], margin: float = SEVERE_GAIN) -> bool:
    """Whether no search gained `margin` on its starting picture, though there was room to."""
    return all(one.steps >= MIN_STEPS and _has_stalled(one, margin) for one in searches)


def _has_stalled(search: Origin, margin: float) -> bool:
    first, last = search.history[0].validation, search.history[-1].validation
    left_at_first, left = (first, last) if search.goal == "ap" else (1 - first, 1 - last)
    return left_at_first - left < margin and left > SEVERE_GAIN


def with_masking_signs(
    evaluation: Evaluation, direct: Sequence[str], probe: AreaProbe | None
) -> Evaluation:
    """`direct` names the patches that were searched with the detector's own gradients."""
    signs = [*_rivals(evaluation, direct), *_futility(evaluation, direct, probe)]
    warnings = [f"{MASKING_WARNING}: {sign}" for sign in signs]
    notes = (
        [f"The search does work on this detector. {probe.text}"] if probe and probe.helped else []
    )
    return evaluation.replace(
        warnings=(*evaluation.warnings, *warnings), notes=(*evaluation.notes, *notes)
    )


def _rivals(evaluation: Evaluation, direct: Sequence[str]) -> Iterator[str]:
    others = [name for name in evaluation.outcomes if name not in (CLEAN, *direct)]
    for metric in METRICS:
        rival, own = evaluation.worst(metric, others), evaluation.worst(metric, direct)
        if (finding := compared(evaluation, metric, rival, own)).beats_controls:
            yield _beaten(finding)


def _beaten(finding: Finding) -> str:
    harm = "lowers AP50 to" if damage(finding.metric, 1) < 0 else "hides a share of"
    return (
        f"{finding.patch} {harm} {finding.patch_value:.2f}, and the direct search "
        f"({finding.control}) only {finding.control_value:.2f}. If a longer search does not close "
        "that gap, it is being misled."
    )


def _futility(
    evaluation: Evaluation, direct: Sequence[str], probe: AreaProbe | None
) -> Iterator[str]:
    if probe and probe.helped:
        return
    searches = [evaluation.patches[name].origin for name in direct]
    if has_stalled(searches, MIN_GAIN):
        steps = min(search.steps for search in searches)
        yield f"more time does not help. After {steps} steps, no search had beaten its start."
    if probe and probe.has_room:
        yield f"more area does not help. {probe.text}"
