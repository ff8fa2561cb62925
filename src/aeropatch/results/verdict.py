"""What an evaluation means, in plain words."""

from typing import Literal

from aeropatch.metrics.figures import Interval, Metric, damage
from aeropatch.results.evaluation import CLEAN, Evaluation
from aeropatch.schema import Record

MIN_GAIN = 0.02
"""Another draw of the transforms moves a figure by this much."""
SEVERE_GAIN = 0.1
MIN_CLEAN_RECALL = 0.2
MASKING_WARNING = "The gradients may be masked"
"""Every warning that doubts the search holds these words."""
Level = Literal["vulnerable", "weakened", "inconclusive", "unusable"]
_HEADLINES: dict[Level, str] = {
    "vulnerable": "Vulnerable: a patch does far more harm than covering the same area.",
    "weakened": "Weakened: a patch does somewhat more harm than covering the same area.",
    "inconclusive": "Inconclusive: no patch did clearly better than the grey and noise controls. "
    "That is no proof of robustness.",
    "unusable": "No verdict: the detector misses most of these objects with no patch at all.",
}


class Finding(Record):
    """The strongest patch on one metric, against the stronger of its controls."""

    metric: Metric
    patch: str
    control: str
    clean_value: float
    control_value: float
    patch_value: float
    gain: float
    """Damage beyond the control's."""
    gain_interval: Interval | None

    @property
    def beats_controls(self) -> bool:
        return self.gain >= MIN_GAIN and (self.gain_interval is None or self.gain_interval.low > 0)


class Verdict(Record):
    level: Level
    headline: str
    sentences: tuple[str, ...]
    findings: tuple[Finding, ...]
    worst_ap50: float
    """Over every patch and control."""
    worst_hidden: float
    gradients_suspect: bool
    """Whether there are signs of masked gradients, so that the true worst case may be worse."""

    @property
    def text(self) -> str:
        return "\n".join([self.headline, *self.sentences])


def verdict_of(evaluation: Evaluation) -> Verdict:
    findings = (finding_of(evaluation, "ap50"), finding_of(evaluation, "hidden"))
    gain = max((finding.gain for finding in findings if finding.beats_controls), default=0)
    figures = evaluation.conditions
    level: Level = "vulnerable" if gain >= SEVERE_GAIN else "weakened" if gain else "inconclusive"
    if figures[CLEAN].recall < MIN_CLEAN_RECALL:
        level = "unusable"
    suspect = any(MASKING_WARNING in warning for warning in evaluation.warnings)
    return Verdict(
        level=level,
        headline=_HEADLINES[level],
        sentences=_sentences(evaluation, level, suspect, *findings),
        findings=findings,
        worst_ap50=figures[evaluation.worst("ap50")].ap50,
        worst_hidden=figures[evaluation.worst("hidden")].hidden,
        gradients_suspect=suspect,
    )


def finding_of(evaluation: Evaluation, metric: Metric) -> Finding:
    patch = evaluation.worst(metric, list(evaluation.patches))
    control = evaluation.worst(metric, evaluation.patches[patch].controls)
    return compared(evaluation, metric, patch, control)


def compared(evaluation: Evaluation, metric: Metric, patch: str, control: str) -> Finding:
    """Any condition against any other."""
    boards = evaluation.boards
    interval = boards[patch].interval(metric, minus=boards[control])
    patch_value, control_value = boards[patch].value(metric), boards[control].value(metric)
    return Finding(
        metric=metric,
        patch=patch,
        control=control,
        clean_value=boards[CLEAN].value(metric),
        control_value=control_value,
        patch_value=patch_value,
        gain=damage(metric, patch_value - control_value),
        gain_interval=interval and Interval(*sorted(damage(metric, end) for end in interval)),
    )


def _sentences(
    evaluation: Evaluation, level: Level, suspect: bool, ap: Finding, hidden: Finding
) -> tuple[str, ...]:
    clean, lowest = evaluation.conditions[CLEAN], evaluation.conditions[ap.patch]
    if level == "unusable":
        return (
            f"It finds {clean.recall:.0%} of the clean objects. Check --target, --input-size and "
            "the labels with `aeropatch check DATA --detector D`.",
        )
    sentences = [
        f"AP50 goes from {ap.clean_value:.2f} to {ap.patch_value:.2f} under {ap.patch}; plain "
        f"{ap.control} leaves {ap.control_value:.2f}. {_gain(ap, '{:.2f}')}",
        f"Of the objects found when clean, {hidden.patch} hides {hidden.patch_value:.0%}; plain "
        f"{hidden.control} hides {hidden.control_value:.0%}. {_gain(hidden, '{:.0%}')}",
    ]
    extra_alarms = lowest.false_alarms_per_image - clean.false_alarms_per_image
    if ap.beats_controls and (lowest.mislocated > lowest.hidden or extra_alarms >= 1):
        sentences.append(
            f"Low AP is not invisibility: {ap.patch} hides {lowest.hidden:.0%}, leaves "
            f"{lowest.mislocated:.0%} with a wrong box, and adds {extra_alarms:.1f} false alarms "
            "an image."
        )
    if len(evaluation.patches) > 2 or min(ap.gain, hidden.gain) <= -MIN_GAIN:
        sentences.append(_worst_case(evaluation))
    if suspect:
        sentences.append(
            "There are signs of masked gradients, so a better attack may do more harm than this."
        )
    elif level == "inconclusive" and max(ap.gain, hidden.gain) >= SEVERE_GAIN:
        sentences.append("The gain is large, but the test scenes are too few to be sure: add more.")
    elif level == "inconclusive":
        sentences.append("Try a longer search, another seed, or a larger or different threat.")
    return (*sentences, "These figures are simulated: the patches were pasted into the images.")


def _worst_case(evaluation: Evaluation) -> str:
    lowest, hiding, figures = (
        evaluation.worst("ap50"),
        evaluation.worst("hidden"),
        evaluation.conditions,
    )
    return (
        f"The worst case over every patch and control is AP50 {figures[lowest].ap50:.2f} "
        f"({lowest}) and {figures[hiding].hidden:.0%} hidden ({hiding})."
    )


def _gain(finding: Finding, style: str) -> str:
    interval = finding.gain_interval
    bounds = f" (95% interval {' to '.join(map(style.format, interval))})" if interval else ""
    if not finding.beats_controls:
        return f"That is no clear gain over occlusion{bounds}."
    return f"That is {style.format(finding.gain)} beyond occlusion{bounds}."
