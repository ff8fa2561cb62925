"""The figures of one condition, with 95% intervals from resampling scenes."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aeropatch.metrics.outcomes import Outcome
from aeropatch.metrics.precision import OPERATING_SCORE, PrecisionCurve
from aeropatch.schema import Record

RESAMPLES = 1000
Metric = Literal["ap50", "ap50_vs_clean", "recall", "hidden", "aorr"]
Weights = NDArray[np.int64]


class Interval(NamedTuple):
    low: float
    high: float


class Figures(Record):
    """Shares are of the objects detected when clean, and are 0 when there are none."""

    ap50: float
    ap50_vs_clean: float
    recall: float
    precision: float
    false_alarms_per_image: float
    hidden: float
    mislocated: float
    misclassified: float
    """The part of `hidden` that is now detected as another class."""
    aorr: float
    hidden_of_patched: float
    aorr_of_patched: float


class Scoreboard:
    """One condition's outcomes beside the clean ones."""

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        clean: Sequence[Outcome],
        scenes: Sequence[str],
        patched: Sequence[Sequence[bool]],
    ) -> None:
        def per_object(source: Sequence[Outcome], key: str) -> NDArray[np.float32]:
            return np.concatenate([getattr(outcome, key) for outcome in source])

        self._outcomes, self._scenes = outcomes, scenes
        self._image = np.repeat(np.arange(len(clean)), [len(outcome.score) for outcome in clean])
        self._patched = np.concatenate(patched).astype(np.bool_)
        self.clean_score, self.score = per_object(clean, "score"), per_object(outcomes, "score")
        self.detected = self.clean_score >= OPERATING_SCORE
        # A box can overlap an oriented object well while centered outside it; that is not hidden.
        self.missed = self.score < OPERATING_SCORE
        self.gone = self.missed & (per_object(outcomes, "centered_score") < OPERATING_SCORE)
        self.changed_class = self.gone & (
            per_object(outcomes, "other_class_score") >= OPERATING_SCORE
        )
        self.reduction = 1 - self.score / self.clean_score.clip(min=OPERATING_SCORE)
        self.curve = PrecisionCurve([outcome.against_labels.ranking for outcome in outcomes])
        self.clean_curve = PrecisionCurve([outcome.against_clean.ranking for outcome in outcomes])
        self._resampled: dict[Metric, NDArray[np.float64]] = {}

    @cached_property
    def figures(self) -> Figures:
        hits, false_alarms, _ = self._counts.sum(0)
        return Figures(
            ap50=self.value("ap50"),
            ap50_vs_clean=self.value("ap50_vs_clean"),
            recall=self.value("recall"),
            precision=hits / max(hits + false_alarms, 1),
            false_alarms_per_image=false_alarms / len(self._outcomes),
            hidden=self.value("hidden"),
            mislocated=self.share(self.missed & ~self.gone),
            misclassified=self.share(self.changed_class),
            aorr=self.value("aorr"),
            hidden_of_patched=self.share(self.gone, self._patched),
            aorr_of_patched=self.share(self.reduction, self._patched),
        )

    def value(self, metric: Metric, weights: Weights | None = None) -> float:
        """`weights` says how often each image counts."""
        weights = np.ones(len(self._outcomes), dtype=np.int64) if weights is None else weights
        if metric in ("ap50", "ap50_vs_clean"):
            curve = self.curve if metric == "ap50" else self.clean_curve
            return float(curve.precisions(weights).mean())
        if metric == "recall":
            hits, _, objects = weights @ self._counts
            return float(hits / max(objects, 1))
        return self.share(self.gone if metric == "hidden" else self.reduction, weights[self._image])

    def share(
        self,
        values: NDArray[np.bool_] | NDArray[np.float32],
        weights: Weights | NDArray[np.bool_] | None = None,
    ) -> float:
        """The mean of per-object `values` over the objects detected when clean."""
        counted = self.detected * (1.0 if weights is None else weights.astype(np.float64))
        return float((counted * values).sum() / max(counted.sum(), 1))

    def resampled(self, metric: Metric) -> NDArray[np.float64]:
        """The metric on each resample. Boards of the same scenes share them, so they pair up."""
        if metric not in self._resampled:
            names, scene_of = np.unique(self._scenes, return_inverse=True)
            draws = _scene_counts(len(names), RESAMPLES)
            self._resampled[metric] = np.array([self.value(metric, d[scene_of]) for d in draws])
        return self._resampled[metric]

    def interval(self, metric: Metric, minus: "Scoreboard | None" = None) -> Interval | None:
        """95% interval of the metric, or of a paired difference. One scene gives none."""
        if len(set(self._scenes)) < 2:
            return None
        return interval_of(self.resampled(metric) - (minus.resampled(metric) if minus else 0))

    @cached_property
    def _counts(self) -> NDArray[np.int64]:
        """(images, 3) hits and false alarms at the operating score, and objects."""
        rankings = (outcome.against_labels.ranking for outcome in self._outcomes)
        return np.array(
            [
                [(hits >= OPERATING_SCORE).sum(), (alarms >= OPERATING_SCORE).sum(), objects]
                for hits, alarms, objects in rankings
            ]
        )


@lru_cache(maxsize=1)
def _scene_counts(scenes: int, resamples: int) -> list[Weights]:
    """How often each scene is drawn, in each resample."""
    rng = np.random.default_rng(0)
    return [
        np.bincount(rng.integers(scenes, size=scenes), minlength=scenes) for _ in range(resamples)
    ]


def interval_of(resampled: NDArray[np.float64]) -> Interval:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Interval(float(low), float(high))


def damage(metric: Metric, value: float) -> float:
    """The value with a sign such that more is worse for the detector."""
    return value if metric in ("hidden", "aorr") else -value
