"""Before-and-after pictures: the worst cases, and typical ones so that the worst do not mislead."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from aeropatch.evaluation.measure import Trial, staged
from aeropatch.hardware import default_device
from aeropatch.inference import tiles
from aeropatch.metrics.figures import Scoreboard
from aeropatch.patch import Patch
from aeropatch.render.conditions import Staging
from aeropatch.results.evaluation import CLEAN, Example, ImageRecord
from aeropatch.sample import Region, Sample, as_pixels, as_tensor

CONTEXT = 1.7
"""A picture's side, in spans of the object and its pieces."""
Kind = Literal["worst", "typical"]


class Album(NamedTuple):
    """How many examples to take, and how finely."""

    worst_cases: int = 2
    typical_quantiles: tuple[float, ...] = (0.25, 0.5, 0.75)
    picture_px: int = 240
    jpeg_quality: int = 85


FULL_ALBUM = Album()


def take_examples(
    trial: Trial,
    samples: Sequence[Sample],
    images: Sequence[ImageRecord],
    board: Scoreboard,
    name: str,
    shown: Mapping[str, Patch],
    album: Album = FULL_ALBUM,
) -> list[Example]:
    """Objects chosen by what patch `name` did to them, pictured clean and under each of `shown`."""
    textures = {CLEAN: None} | {key: trial.textures(patch) for key, patch in shown.items()}
    owners = [(i, j) for i, image in enumerate(images) for j in range(len(image.patched))]
    examples = []
    for kind, chosen in _choose(board, images, album):
        image, index = owners[chosen]
        sample, staging = samples[image], trial.staging(samples[image])
        region = _surroundings(sample, images[image], index, staging)
        pictures = _pictures(sample, region, staging, textures, album)
        examples.append(
            Example(
                kind=kind, patch=name, image=image, object=index, region=region, pictures=pictures
            )
        )
    return examples


def _choose(
    board: Scoreboard, images: Sequence[ImageRecord], album: Album
) -> list[tuple[Kind, int]]:
    patched = np.concatenate([image.patched for image in images]).astype(np.bool_)
    eligible = np.flatnonzero(board.detected & patched)
    if not len(eligible):
        return []
    # Vanishing outranks a wrong box, which lowers the matched score just as far.
    harm = board.clean_score - board.score + board.gone
    ranked = eligible[np.argsort(-harm[eligible], kind="stable")].tolist()
    typical = [ranked[int(quantile * len(ranked))] for quantile in album.typical_quantiles]
    kinds: dict[int, Kind] = dict.fromkeys(ranked[: album.worst_cases], "worst")
    for index in typical:
        kinds.setdefault(index, "typical")
    return [(kind, index) for index, kind in kinds.items()]


def _surroundings(sample: Sample, image: ImageRecord, index: int, staging: Staging) -> Region:
    pieces = len(staging.placements) // sum(image.patched)
    own = sum(image.patched[:index]) * pieces + np.arange(pieces)
    points = np.vstack([image.corners[index], *staging.placements[own].corners])
    bounds = np.array([sample.image.width, sample.image.height])
    side = int(min(max(np.ptp(points, axis=0).max() * CONTEXT, 48), *sample.view_size))
    left, top = ((points.min(0) + points.max(0) - side) / 2).clip(0, bounds - side).astype(int)
    return Region(int(left), int(top), side, side)


def _pictures(
    sample: Sample,
    region: Region,
    staging: Staging,
    textures: Mapping[str, list[Tensor] | None],
    album: Album,
) -> dict[str, str]:
    # Weather and shadows are laid over a whole tile, so that is rendered where they apply.
    frame = region
    if staging.shot or staging.weather != "none":
        frame = next((t.region for t in tiles(sample) if _holds(t.region, region)), region)
    pixels = as_tensor(sample.image.read(frame)[None], default_device())
    left, top = region.left - frame.left, region.top - frame.top
    pictures = {}
    for name, pieces in textures.items():
        picture = Image.fromarray(as_pixels(staged(staging, pieces, pixels, frame)[0]))
        scale = (picture.width / frame.width, picture.height / frame.height) * 2
        box = np.multiply((left, top, left + region.width, top + region.height), scale)
        box = np.minimum(box, picture.size * 2)
        encoded = io.BytesIO()
        crop = picture.resize((album.picture_px,) * 2, Image.Resampling.BICUBIC, tuple(box))
        crop.save(encoded, "JPEG", quality=album.jpeg_quality, optimize=True)
        pictures[name] = base64.b64encode(encoded.getvalue()).decode()
    return pictures


def _holds(outer: Region, inner: Region) -> bool:
    across = 0 <= inner.left - outer.left <= outer.width - inner.width
    return across and 0 <= inner.top - outer.top <= outer.height - inner.height
