"""Estimates that keep their resamples, so that any mean or difference of them has an interval."""

import base64
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from aeropatch.metrics.figures import Interval, Metric, damage, interval_of

STEPS_PER_UNIT = 10_000


def _steps(values: Any) -> NDArray[np.int16]:
    if isinstance(values, str):
        return np.frombuffer(base64.b64decode(values, validate=True), "<i2")
    return np.round(np.asarray(values, dtype=np.float64) * STEPS_PER_UNIT).astype("<i2")


Packed = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda values: _steps(values) / STEPS_PER_UNIT),
    PlainSerializer(lambda values: base64.b64encode(_steps(values).tobytes()).decode()),
]
"""Values within ±3, to four decimals. In JSON: little-endian int16 ten-thousandths, in base64."""


class Estimate(NamedTuple):
    """Estimates from one test set share their resamples of its scenes, so they pair up."""

    value: float
    resamples: NDArray[np.float64]
    """Empty where there is only one scene."""

    @property
    def interval(self) -> Interval | None:
        return interval_of(self.resamples) if len(self.resamples) else None

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resamples - other.resamples)

    def as_damage(self, metric: Metric) -> "Estimate":
        """With a sign such that more is worse for the detector."""
        sign = damage(metric, 1)
        return Estimate(sign * self.value, sign * self.resamples)


def mean_of(estimates: Iterable[Estimate]) -> Estimate:
    values, resamples = zip(*estimates, strict=True)
    return Estimate(float(np.mean(values)), np.mean(resamples, axis=0))
