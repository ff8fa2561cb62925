"""The validation score: ap50, averaged over the classes that have objects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aeropatch.detectors.protocol import Detector
from aeropatch.inference import detect_sample, each_image, tiles
from aeropatch.metrics.matching import match
from aeropatch.metrics.precision import Ranking, average_precision
from aeropatch.sample import ArrayImage, Labels, Region, Sample
from aeropatch.training.loop import Schedule

MIN_PIXELS, MAX_PIXELS = 4e6, 64e6
PIXELS_PER_SECOND, PIXELS_PER_STEP = 5e4, 2e4
"""How much validation a budget earns, between those limits."""


def mean_ap50(detector: Detector, samples: Sequence[Sample]) -> float:
    """Labels must number the classes as the detector does. Processes share the images."""
    matched = each_image(lambda one, _: _match(detector, one), samples, detector, "Validating")
    by_class = zip(*matched, strict=True)
    present = [rankings for rankings in by_class if any(one.objects for one in rankings)]
    return float(np.mean([average_precision(rankings) for rankings in present]))


def affordable(samples: Sequence[Sample], schedule: Schedule) -> list[Sample]:
    """A fixed draw of images, or of large scenes' tiles, that is small beside the budget."""
    earned = (schedule.seconds or 0) * PIXELS_PER_SECOND + (schedule.steps or 0) * PIXELS_PER_STEP
    views = [(sample, tile.region) for sample in samples for tile in tiles(sample)]
    views = [views[index] for index in np.random.default_rng(0).permutation(len(views))]
    # A view with objects goes first, so that the score is always defined.
    first = next(n for n, view in enumerate(views) if not _labels_in(*view).ignore.all())
    views.insert(0, views.pop(first))
    pixels = np.cumsum([region.width * region.height for _, region in views])
    count = 1 + int(np.searchsorted(pixels, np.clip(earned, MIN_PIXELS, MAX_PIXELS)))
    return [_cut_out(*view) for view in views[:count]]


def _cut_out(sample: Sample, region: Region) -> Sample:
    if region == (0, 0, sample.image.width, sample.image.height):
        return sample
    return replace(
        sample, image=ArrayImage(sample.image.read(region)), labels=_labels_in(sample, region)
    )


def _labels_in(sample: Sample, region: Region) -> Labels:
    """Objects whose centers lie outside the region are ignored."""
    labels = sample.labels
    corners = labels.corners - np.array(region[:2], dtype=np.float32)
    near = ((corners.max(1) > 0) & (corners.min(1) < region[2:])).all(1)
    inside = ((corners.mean(1) >= 0) & (corners.mean(1) <= region[2:])).all(1)
    return replace(labels, corners=corners, ignore=labels.ignore | ~inside)[near]


def _match(detector: Detector, sample: Sample) -> list[Ranking]:
    found = detect_sample(sample, detector)
    rankings = []
    for class_id in range(len(detector.class_names)):
        labels = sample.labels.of_class(class_id)
        rankings.append(match(found[found.labels == class_id], labels.boxes, labels.crowd))
    return rankings
