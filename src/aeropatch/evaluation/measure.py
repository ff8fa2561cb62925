"""The one evaluation path: every condition of an image under the same draws, in float32."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image
from torch import Tensor

from aeropatch.detectors import Detector
from aeropatch.errors import InputError
from aeropatch.hardware import default_device
from aeropatch.inference import Edit, detect_edited, each_image
from aeropatch.metrics.outcomes import Outcome, judge
from aeropatch.patch import Patch, blank_patch
from aeropatch.render.conditions import Staging, stage
from aeropatch.render.paste import textures_of
from aeropatch.render.placement import find_sites
from aeropatch.results.evaluation import CLEAN, ImageRecord
from aeropatch.sample import Region, Sample
from aeropatch.target import Target
from aeropatch.threat import Threat

FILL_TOLERANCE = 1.02


@dataclass(frozen=True, eq=False)
class Trial:
    """A detector facing a threat. Its draws depend only on the seed and the image."""

    detector: Detector
    target: Target
    threat: Threat
    seed: int

    def measure(
        self,
        samples: Sequence[Sample],
        patches: Mapping[str, Patch],
        clean: Sequence[Outcome] | None = None,
    ) -> dict[str, tuple[Outcome, ...]]:
        """Outcomes of `clean` and each patch. Clean ones that are given are not computed again."""
        textures = {name: self.textures(patch) for name, patch in patches.items()}

        def measured(sample: Sample, index: int) -> dict[str, Outcome]:
            return self._measure_one(sample, clean[index] if clean else None, textures)

        rows = each_image(measured, samples, self.detector, "Evaluating")
        return {name: tuple(row[name] for row in rows) for name in (CLEAN, *patches)}

    def textures(self, patch: Patch) -> list[Tensor]:
        fitted = patch.fitted_to(self.threat)
        for picture, piece in zip(fitted.pieces, self.threat.pieces, strict=True):
            if (printed := picture[..., 3].mean() / 255) > piece.fill * FILL_TOLERANCE:
                raise InputError(
                    f"Threat {self.threat.name} prints {piece.fill:.0%} of its region, but the "
                    f"patch covers {printed:.0%}. Make the rest transparent, or use another threat."
                )
        return textures_of(fitted, default_device())

    def staging(self, sample: Sample) -> Staging:
        """Seeded by pixels, not by the file, so that a lossless copy gets the same draws."""
        width, height = sample.image.width, sample.image.height
        middle = Region(width // 2, height // 2, min(-(-width // 2), 64), min(-(-height // 2), 64))
        rng = np.random.default_rng([self.seed, zlib.crc32(sample.image.read(middle).tobytes())])
        return stage(find_sites(sample, self.target.label_id, self.threat), self.threat, rng)

    def describe(self, sample: Sample) -> ImageRecord:
        labels = sample.labels.of_class(self.target.label_id)
        sites = find_sites(sample, self.target.label_id, self.threat)
        return ImageRecord(
            name=sample.name,
            content_hash=sample.image.content_hash,
            scene=sample.scene,
            corners=labels.corners[~labels.ignore],
            sizes_px=labels.sizes_px[~labels.ignore],
            patched=tuple(np.isin(np.flatnonzero(~labels.ignore), sites.objects).tolist()),
        )

    def _measure_one(
        self, sample: Sample, clean: Outcome | None, textures: Mapping[str, Sequence[Tensor]]
    ) -> dict[str, Outcome]:
        staging, labels = self.staging(sample), sample.labels.of_class(self.target.label_id)
        wanted = {**({} if clean else {CLEAN: None}), **textures}
        edits: list[Edit] = [partial(staged, staging, pieces) for pieces in wanted.values()]
        outcomes = {CLEAN: clean} if clean else {}
        for name, found in zip(wanted, detect_edited(sample, self.detector, edits), strict=True):
            outcomes[name] = judge(found, labels, self.target.detector_id, outcomes.get(CLEAN))
        return outcomes


def staged(
    staging: Staging, textures: Sequence[Tensor] | None, image: Tensor, region: Region
) -> Tensor:
    """A copy of the (1, 3, H, W) pixels of `region`, as the detector is shown them."""
    return staging.shifted((-region.left, -region.top)).render(image.clone(), textures)


def controls(threat: Threat, seed: int, like: Patch | None = None) -> dict[str, Patch]:
    """Grey and noise at the threat's resolution, with the outline of `like`."""
    grey = blank_patch(threat).pieces
    if like:
        for piece, model in zip(grey, like.fitted_to(threat).pieces, strict=True):
            outline = Image.fromarray(model[..., 3])
            piece[..., 3] = np.asarray(outline.resize(piece.shape[1::-1], Image.Resampling.BOX))
    rng = np.random.default_rng(seed)
    noise = (
        np.dstack([rng.integers(256, size=p[..., :3].shape, dtype=np.uint8), p[..., 3]])
        for p in grey
    )
    return {"grey": Patch(grey), "noise": Patch(tuple(noise))}
