"""The saved record of a hardening. Its audits lie beside it, each a results folder of its own."""

from typing import Any, Literal, NamedTuple, Self

from aeropatch.detectors.identity import Identity
from aeropatch.metrics.figures import Metric
from aeropatch.results.evaluation import CLEAN, Evaluation
from aeropatch.results.storage import Results
from aeropatch.results.verdict import MIN_GAIN
from aeropatch.schema import Record
from aeropatch.settings.hardening import Method

MAX_CLEAN_COST = 0.01
"""A larger fall in clean ap50 is warned of."""
NEARLY_ALL = 0.75
"""The share of the lost ap50 that a good hardening wins back."""


class AuditFolders(NamedTuple):
    before: str
    after: str


def audit_folders(threat_index: int) -> AuditFolders:
    suffix = f"-{threat_index + 1}" if threat_index else ""
    return AuditFolders(f"before{suffix}", f"after{suffix}")


class Standing(Record):
    """One model under one threat. The worst is over every patch and control of its audit."""

    clean_ap50: float
    worst_ap50: float
    worst_hidden: float

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        def worst(metric: Metric) -> float:
            return evaluation.boards[evaluation.worst(metric)].value(metric)

        clean = evaluation.boards[CLEAN].value("ap50")
        return cls(clean_ap50=clean, worst_ap50=worst("ap50"), worst_hidden=worst("hidden"))


class Comparison(Record):
    threat: str
    before: Standing
    after: Standing

    @property
    def recovered(self) -> float | None:
        """The share of the ap50 that patches took which is back. None if they took next to none."""
        taken = self.before.clean_ap50 - self.before.worst_ap50
        won = self.after.worst_ap50 - self.before.worst_ap50
        return won / taken if taken >= MIN_GAIN else None

    @property
    def sentence(self) -> str:
        before, after = self.before, self.after
        share = "" if self.recovered is None else f" ({self.recovered:z.0%} of the loss won back)"
        return (
            f"Threat {self.threat}: the worst AP50 goes from {before.worst_ap50:.2f} to "
            f"{after.worst_ap50:.2f}{share}, and the most hidden from {before.worst_hidden:.0%} to "
            f"{after.worst_hidden:.0%}. Clean AP50 goes from {before.clean_ap50:.3f} to "
            f"{after.clean_ap50:.3f}."
        )


class Training(Record):
    model: str
    """What `--detector` takes: the path, after `module:factory+` if your own code builds it."""
    method: Method
    """The one used, which is labels for a detector that no teacher fits."""
    steps: int
    kept_step: int
    """The last step at which clean validation accuracy had held."""
    seconds: float
    images: int
    hardware: str


class Hardening(Results):
    kind: Literal["hardening"] = "hardening"
    original: Identity
    settings: dict[str, Any]
    training: Training
    comparisons: tuple[Comparison, ...]
    """One for each threat."""
    all_classes_ap50: tuple[float, float] | None = None
    """Clean, before and after, averaged over the labelled classes where there are several."""
    notes: tuple[str, ...] = ()

    @property
    def worst_ap50(self) -> float:
        """Of the hardened model, over all threats."""
        return min(comparison.after.worst_ap50 for comparison in self.comparisons)

    @property
    def warnings(self) -> list[str]:
        found = [
            f"Under threat {one.threat}, less than {NEARLY_ALL:.0%} of the lost AP50 is back. "
            "Train for longer, or on more images."
            for one in self.comparisons
            if one.recovered is not None and one.recovered < NEARLY_ALL
        ]
        cleans = [(one.before.clean_ap50, one.after.clean_ap50) for one in self.comparisons]
        cost = max(before - after for before, after in [*cleans, self.all_classes_ap50 or (0, 0)])
        if cost > MAX_CLEAN_COST:
            found.append(f"Clean AP50 fell by {cost:.3f}. Try a lower --learning-rate.")
        if self.training.kept_step < self.training.steps:
            found.append(
                f"The weights are those of step {self.training.kept_step} of "
                f"{self.training.steps}: later ones lost clean accuracy on the validation images."
            )
        return found
