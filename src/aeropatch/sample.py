"""One labelled image. Pixels load on demand, and torch is imported only when a tensor is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from aeropatch.files import hash_bytes, hash_values

if TYPE_CHECKING:
    from torch import Tensor

    from aeropatch.boxes import Boxes

Pixels = NDArray[np.uint8]
"""(height, width, 3) RGB."""
CocoId = int | str
MAX_WHOLE_IMAGE_PIXELS = 4096 * 4096
DEFAULT_TILE_PX = 1024


class Region(NamedTuple):
    """A rectangle of whole pixels."""

    left: int
    top: int
    width: int
    height: int


class CocoIds(NamedTuple):
    """What a COCO file calls an image and the classes. Results must repeat these ids."""

    file: Path
    image: CocoId
    categories: Mapping[str, CocoId]
    """By class name."""


class ImageSource(Protocol):
    """Where an image's pixels come from. Sizes and pixels are upright: after any EXIF rotation."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    @property
    def content_hash(self) -> str:
        """Equal for equal files, wherever they lie."""

    def read(self, region: Region | None = None) -> Pixels:
        """The whole image, or a region that lies inside it. Safe to call from threads."""


@dataclass(frozen=True, eq=False)
class ArrayImage:
    """An image that is already in memory."""

    pixels: Pixels

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    @property
    def content_hash(self) -> str:
        return hash_bytes(self.pixels.tobytes())

    def read(self, region: Region | None = None) -> Pixels:
        left, top, width, height = region or Region(0, 0, self.width, self.height)
        return self.pixels[top : top + height, left : left + width]


@dataclass(frozen=True, eq=False)
class Labels:
    """An image's ground truth as arrays; `boxes` gives the same as tensors."""

    corners: NDArray[np.float32]
    """(N, 4, 2) x, y in pixels, in order around each outline."""
    class_ids: NDArray[np.int64]
    """(N,) indices into the dataset's class names; -1 is an ignored region of any class."""
    ignore: NDArray[np.bool_]
    """(N,) difficult objects, crowds and ignored regions: neither hits nor misses."""
    crowd: NDArray[np.bool_]
    """(N,) the ignored boxes that are regions, and excuse every detection inside them."""
    oriented: bool = False

    @classmethod
    def from_boxes(cls, boxes: "Boxes") -> Self:
        boxes = boxes.to("cpu")
        corners, no_crowds = boxes.corners.float().numpy(), np.zeros(len(boxes), dtype=np.bool_)
        return cls(corners, boxes.labels.numpy(), boxes.ignored.numpy(), no_crowds, boxes.oriented)

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"]) -> Self:
        rows = ((part.corners, part.class_ids, part.ignore, part.crowd) for part in parts)
        corners, class_ids, ignore, crowd = map(np.concatenate, zip(*rows, strict=True))
        return cls(corners, class_ids, ignore, crowd, any(part.oriented for part in parts))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        return replace(
            self,
            corners=self.corners[index],
            class_ids=self.class_ids[index],
            ignore=self.ignore[index],
            crowd=self.crowd[index],
        )

    def of_class(self, class_id: int) -> Self:
        """One class and the ignored regions, in an order that no file format can change."""
        chosen = self[(self.class_ids == class_id) | (self.class_ids < 0)]
        # The odd offset keeps centers of whole-pixel boxes away from the rounding edge.
        x, y = np.floor(chosen.corners.mean(1) + 0.13).T
        return chosen[np.lexsort((chosen.sizes_px, x, y))]

    @property
    def sizes_px(self) -> NDArray[np.float32]:
        """(N,) the side of the square with each box's area."""
        first = self.corners[:, 2] - self.corners[:, 0]
        second = self.corners[:, 3] - self.corners[:, 1]
        area = np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2
        sizes: NDArray[np.float32] = np.sqrt(area, dtype=np.float32)
        return sizes

    @property
    def boxes(self) -> "Boxes":
        import torch

        from aeropatch.boxes import Boxes

        corners, class_ids = torch.tensor(self.corners), torch.tensor(self.class_ids)
        return Boxes(corners, class_ids, ignore=torch.tensor(self.ignore), oriented=self.oriented)


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    """Unique in its dataset: the image's path below the dataset's folder."""
    image: ImageSource
    labels: Labels
    scene: str
    """Shared by tiles of one scene and frames of one video. Intervals resample scenes."""
    split: str | None = None
    """train, val or test, where the dataset says."""
    gsd_m: float | None = None
    """Ground metres per pixel."""
    tile_px: int | None = None
    """The side of the tiles that a detector is shown. Default: only very large images are tiled."""
    coco_ids: CocoIds | None = None

    @property
    def view_size(self) -> tuple[int, int]:
        """Width and height of what a detector is shown at once: the image, or one tile."""
        width, height = self.image.width, self.image.height
        large = width * height > MAX_WHOLE_IMAGE_PIXELS
        side = self.tile_px or (DEFAULT_TILE_PX if large else max(width, height))
        return min(width, side), min(height, side)

    @property
    def fingerprint(self) -> str:
        """Changes with the pixels, the labels, the ground resolution or the tiling."""
        labels = self.labels
        arrays = (labels.corners, labels.class_ids, labels.ignore, labels.crowd)
        geometry = hash_bytes(b"".join(array.tobytes() for array in arrays))
        scale = (self.gsd_m, self.tile_px)
        return hash_values(self.image.content_hash, geometry, labels.oriented, scale)


def as_tensor(pixels: Pixels, device: object = "cpu") -> "Tensor":
    """(..., H, W, 3) bytes to (..., 3, H, W) float32 in [0, 1], channels-last in memory."""
    import torch

    uploaded = torch.tensor(pixels).to(str(device), non_blocking=True)
    return uploaded.float().div_(255).movedim(-1, -3)


def as_pixels(image: "Tensor") -> Pixels:
    """The inverse of `as_tensor`, rounding to 8 bits."""
    pixels: Pixels = (
        (image.detach() * 255).round().clamp(0, 255).byte().movedim(-3, -1).cpu().numpy()
    )
    return pixels
