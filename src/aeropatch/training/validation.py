"""The validation score: ap50, averaged over the classes that have objects."""

from collections.abc import Sequence

import numpy as np

from aeropatch import distributed
from aeropatch.data import Dataset
from aeropatch.detectors.protocol import Detector
from aeropatch.metrics.matching import match
from aeropatch.metrics.precision import MIN_SCORE, Ranking, average_precision
from aeropatch.sample import Sample, as_tensor

MAX_DETECTIONS = 1000
MAX_VALIDATION_PIXELS = 64_000_000


def affordable(dataset: Dataset) -> list[Sample]:
    """The images to validate on: a fixed draw of them where all would take too long."""
    samples = dataset.samples
    shuffled = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    # One image with objects goes first, so that the score is always defined.
    first = next(sample for sample in shuffled if (~sample.labels.ignore).any())
    ordered = [first, *(sample for sample in shuffled if sample is not first)]
    pixels = np.cumsum([sample.image.width * sample.image.height for sample in ordered])
    return ordered[: max(int(np.searchsorted(pixels, MAX_VALIDATION_PIXELS)), 1)]


def mean_ap50(detector: Detector, samples: Sequence[Sample]) -> float:
    """Labels must number the classes as the detector does. Processes share the images."""
    by_image = distributed.gather([_match(detector, one) for one in distributed.shard(samples)])
    by_class = zip(*by_image, strict=True)
    present = [rankings for rankings in by_class if any(one.objects for one in rankings)]
    return float(np.mean([average_precision(rankings) for rankings in present]))


def _match(detector: Detector, sample: Sample) -> list[Ranking]:
    found = detector.detect([as_tensor(sample.image.read())], MIN_SCORE)[0].by_score()
    rankings = []
    for class_id in range(len(detector.class_names)):
        labels = sample.labels.of_class(class_id)
        detections = found[found.labels == class_id][: max(MAX_DETECTIONS, 2 * len(labels))]
        rankings.append(match(detections, labels.boxes, labels.crowd))
    return rankings
