"""What the loaders of several formats check alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch

from aeropatch.detectors.network import NetworkDetector
from aeropatch.errors import InputError

USE_A_FACTORY = "Load it with its own code and pass --detector module:factory."
MISFITS = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ArithmeticError)
TRIAL_SIDE = 64


@contextmanager
def expecting(source: object, what: str, fix: str = USE_A_FACTORY) -> Iterator[None]:
    """Turns the errors of a file whose contents do not fit together into one message."""
    try:
        yield
    except MISFITS as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        cause = f"{cause} is missing" if isinstance(error, KeyError) else cause
        raise InputError(f"{source} is not {what}: {cause}. {fix}") from error


def class_names(names: Mapping[int, object] | Sequence[object] | None, count: int) -> list[str]:
    """From a list or an index map. A model that records none gets its class numbers."""
    return [str(names[index] if names else index) for index in range(count)]


@torch.no_grad()
def tried(detector: NetworkDetector) -> NetworkDetector:
    """Runs one tiny image, so that a faulty model fails while loading and not in mid-job."""
    scores = detector.window_candidates(torch.full((1, 3, TRIAL_SIDE, TRIAL_SIDE), 0.5)).scores
    if scores.shape[-1] != len(detector.class_names):
        raise ValueError(f"it has {scores.shape[-1]} classes and {len(detector.class_names)} names")
    if scores.isnan().any():
        raise ValueError("its scores are NaN, so its training may have diverged")
    return detector
