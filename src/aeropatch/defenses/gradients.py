"""Gradients for steps that have none, so that a search can see through a defense."""

from torch import Tensor


def straight_through(value: Tensor, stand_in: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `stand_in`."""
    if not stand_in.requires_grad:
        return value.detach()
    return value.detach() + (stand_in - stand_in.detach())


def step(margins: Tensor, softness: float) -> Tensor:
    """1 above zero and 0 elsewhere, with the gradient of a sigmoid that is `softness` wide."""
    hard = (margins > 0).to(margins.dtype)
    return straight_through(hard, (margins / softness).sigmoid()) if margins.requires_grad else hard
