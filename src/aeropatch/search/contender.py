"""One patch under optimisation."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from aeropatch.patch import Picture
from aeropatch.sample import as_pixels
from aeropatch.search.artwork import Artwork
from aeropatch.search.penalties import non_printability, total_variation
from aeropatch.search.recipes import Recipe

PLATEAU_PATIENCE_EPOCHS = 50
PLATEAU_CUT = 0.1


class Contender:
    """Adam is written out: torch.optim takes over a second to import, a fifth of a short search."""

    def __init__(self, artworks: Sequence[Artwork], recipe: Recipe) -> None:
        self.artworks, self.recipe = list(artworks), recipe
        self.rate = recipe.rate
        self._best_epoch_loss, self._stale_epochs = math.inf, 0
        self._moments = [variable.new_zeros(3, *variable.shape) for variable in self.variables]
        self._updates = 0

    @property
    def variables(self) -> list[nn.Parameter]:
        return [variable for artwork in self.artworks for variable in artwork.parameters()]

    @torch.no_grad()
    def textures(self) -> list[Tensor]:
        """The pieces as they are now. Later updates leave these alone."""
        return [artwork.texture(artwork.rgb()).clone() for artwork in self.artworks]

    def gradients(self, pulls: Sequence[Tensor], palette: Tensor) -> tuple[list[Tensor], Tensor]:
        """For each variable, of a loss with gradients `pulls` on the textures; and the penalty."""
        textures, penalty = self._painted(palette)
        found = torch.autograd.grad([*textures, penalty], self.variables, [*pulls, None])
        return list(found), penalty.detach()

    def _painted(self, palette: Tensor) -> tuple[list[Tensor], Tensor]:
        """The textures to paste, and their printability penalty."""
        recipe, colors = self.recipe, [artwork.rgb() for artwork in self.artworks]
        roughness = torch.stack([total_variation(rgb) for rgb in colors]).mean()
        # The searched colours, which may be far fewer, stand in for the printed ones.
        off_gamut = torch.stack([non_printability(a.colors, palette) for a in self.artworks]).mean()
        penalty = (recipe.tv_weight * roughness).clamp(min=recipe.tv_floor)
        textures = [a.texture(rgb) for a, rgb in zip(self.artworks, colors, strict=True)]
        return textures, penalty + recipe.nps_weight * off_gamut

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor], progress: float) -> None:
        self._updates += 1
        rate, (first, second) = self.rate, self.recipe.betas
        if self.recipe.schedule == "cosine":
            rate *= (1 + math.cos(math.pi * progress)) / 2
        for variable, gradient, moments in zip(
            self.variables, gradients, self._moments, strict=True
        ):
            mean, square, peak = moments
            mean.lerp_(gradient, 1 - first)
            square.lerp_(gradient.square(), 1 - second)
            scale = torch.maximum(peak, square, out=peak) if self.recipe.amsgrad else square
            spread = (scale / (1 - second**self._updates)).sqrt_().add_(1e-8)
            variable.addcdiv_(mean, spread, value=-rate / (1 - first**self._updates))
        for artwork in self.artworks:
            artwork.keep_valid()

    def end_epoch(self, mean_loss: float) -> None:
        """The papers' schedule: cut the rate when the loss has stopped falling."""
        improved = mean_loss < self._best_epoch_loss * (1 - 1e-4)
        self._best_epoch_loss = mean_loss if improved else self._best_epoch_loss
        self._stale_epochs = 0 if improved else self._stale_epochs + 1
        if self._stale_epochs > PLATEAU_PATIENCE_EPOCHS:
            self.rate, self._stale_epochs = self.rate * PLATEAU_CUT, 0

    def pictures(self) -> tuple[Picture, ...]:
        """The pieces as they would be saved: 8-bit RGBA."""
        return tuple(as_pixels(torch.cat([t, torch.ones_like(t[:1])])[:4]) for t in self.textures())

    def state(self) -> dict[str, Any]:
        return {
            "variables": [variable.detach() for variable in self.variables],
            "moments": self._moments,
            "counters": (self.rate, self._updates, self._best_epoch_loss, self._stale_epochs),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._moments = state["moments"]
        self.rate, self._updates, self._best_epoch_loss, self._stale_epochs = state["counters"]
        for variable, saved in zip(self.variables, state["variables"], strict=True):
            variable.data = saved
