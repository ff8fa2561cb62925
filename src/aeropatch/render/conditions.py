"""One draw of everything that a threat leaves to chance, and the picture that results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from aeropatch.render.capture import Shot, photograph, print_gamut
from aeropatch.render.paste import paste_through, sizes_of
from aeropatch.render.placement import Placements, Sites, draw
from aeropatch.render.stencil import Stencil, cut_stencil
from aeropatch.render.weather import apply_weather
from aeropatch.threat import Threat, Weather


@dataclass(frozen=True, eq=False)
class Staging:
    """Rendering it twice gives the same picture, whichever patch is used."""

    placements: Placements
    gamut: float
    weather: Weather
    shot: Shot | None
    seed: int
    _stencils: dict[object, Stencil] = field(init=False, default_factory=dict, repr=False)

    def shifted(self, shift: tuple[float, float]) -> Self:
        if shift == (0, 0):
            return self
        return replace(self, placements=self.placements.shifted(shift))

    def render(self, images: Tensor, textures: Sequence[Tensor] | None) -> Tensor:
        """Patch (B, 3, H, W) `images` in place, then add weather and the camera, which may resize.

        Without `textures`, this is the clean picture under the same weather and camera.
        """
        if textures is not None:
            printed = [self._printed(texture) for texture in textures]
            images = paste_through(images, printed, self._stencil(images, printed))
        rng = np.random.default_rng(self.seed)
        if self.weather != "none":
            images = apply_weather(images, self.weather, rng)
        return photograph(images, self.shot, rng) if self.shot else images

    def _stencil(self, images: Tensor, textures: Sequence[Tensor]) -> Stencil:
        sizes = sizes_of(textures)
        key = sizes, images.shape, images.dtype, images.device
        if key not in self._stencils:
            self._stencils[key] = cut_stencil(self.placements, sizes, images)
        return self._stencils[key]

    def _printed(self, texture: Tensor) -> Tensor:
        if not self.gamut:
            return texture
        return torch.cat([print_gamut(texture[:3], self.gamut), texture[3:]])


def stage(sites: Sites, threat: Threat, rng: np.random.Generator) -> Staging:
    # Separate streams, so that turning weather or capture on leaves the placements as they were.
    placing, weathering, capturing = rng.spawn(3)
    ranges = dict(threat.capture or ())
    drawn = {axis: float(capturing.uniform(*bounds)) for axis, bounds in ranges.items()}
    gamut, placement_error = drawn.pop("gamut", 0), drawn.pop("placement_error", 0)
    quality = round(drawn.pop("jpeg_quality", 100))
    return Staging(
        placements=draw(sites, threat, placing, placement_error),
        gamut=gamut,
        weather=threat.weather[weathering.integers(len(threat.weather))]
        if threat.weather
        else "none",
        shot=Shot(**drawn, jpeg_quality=quality) if threat.capture else None,
        seed=int(weathering.integers(2**63)),
    )
