"""The plain objective: fit the labels, and choose by ap50."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from aeropatch.detectors.protocol import Trainable
from aeropatch.sample import Sample
from aeropatch.training.crops import Batch, CropBatches
from aeropatch.training.loop import Objective
from aeropatch.training.losses import label_loss
from aeropatch.training.validation import mean_ap50


def batch_loss(detector: Trainable, network: nn.Module, batch: Batch) -> Tensor:
    """The label loss of `network`, which is a copy of the detector's.

    A network with a `both_stages` method also has its region proposals taught, as one class.
    """
    images, truth = batch
    stages = getattr(network, "both_stages", None)
    if stages is None:
        return label_loss(detector.with_network(network).window_candidates(images), truth)
    final, proposals = stages(images)
    nameless = [replace(boxes, labels=torch.zeros_like(boxes.labels)) for boxes in truth]
    return label_loss(final, truth) + label_loss(proposals, nameless)


def supervised(
    detector: Trainable, batches: CropBatches, val: Sequence[Sample]
) -> Objective[Batch]:
    return Objective(
        batches=batches,
        loss=partial(batch_loss, detector),
        score=lambda network: mean_ap50(detector.with_network(network), val),
    )
