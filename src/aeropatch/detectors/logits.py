"""Other forms of class scores as the independent logits that `Candidates` holds."""

import torch
from torch import Tensor

CERTAIN = 30.0
"""A logit whose sigmoid is 1 in float32."""


def one_against_rest(logits: Tensor) -> Tensor:
    """(..., classes) softmax logits to ones whose sigmoid is the softmax. Exact when saturated."""
    if logits.shape[-1] == 1:
        return torch.full_like(logits, CERTAIN)
    if logits.shape[-1] == 2:
        return logits - logits.flip(-1)
    classes = torch.arange(logits.shape[-1], device=logits.device)
    best = classes == logits.argmax(-1, keepdim=True)
    runners_up = logits.masked_fill(best, -torch.inf).logsumexp(-1, keepdim=True)
    # Only the best class can be near 1, where log(1 - p) would lose all its digits.
    log_shares = logits.log_softmax(-1)
    others = log_shares - torch.log1p(-log_shares.exp().masked_fill(best, 0))
    return torch.where(best, logits - runners_up, others)
