"""The plain objective: fit the labels, and choose by ap50."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol, runtime_checkable

from torch import Tensor, nn

from aeropatch.boxes import Boxes
from aeropatch.detectors.protocol import Trainable
from aeropatch.sample import Sample
from aeropatch.training.crops import Batch, CropBatches
from aeropatch.training.loop import Objective
from aeropatch.training.losses import label_loss
from aeropatch.training.validation import mean_ap50


@runtime_checkable
class HasOwnLoss(Protocol):
    """A network that its candidates alone cannot teach, such as one that proposes regions."""

    def own_loss(self, images: Tensor, truth: Sequence[Boxes]) -> Tensor: ...


def batch_loss(detector: Trainable, network: nn.Module, batch: Batch) -> Tensor:
    """The label loss of `network`, which is a copy of the detector's."""
    if isinstance(network, HasOwnLoss):
        return network.own_loss(batch.images, batch.truth)
    return label_loss(detector.with_network(network).window_candidates(batch.images), batch.truth)


def supervised(
    detector: Trainable, batches: CropBatches, val: Sequence[Sample]
) -> Objective[Batch]:
    return Objective(
        batches=batches,
        loss=partial(batch_loss, detector),
        score=lambda network: mean_ap50(detector.with_network(network), val),
    )
