"""Image files, opened by their headers alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from aeropatch.files import hash_file
from aeropatch.sample import ImageSource, Pixels, Region


@dataclass(frozen=True, eq=False)
class Photo:
    path: Path
    width: int
    height: int

    @cached_property
    def content_hash(self) -> str:
        return hash_file(self.path)

    def read(self, region: Region | None = None) -> Pixels:
        left, top, width, height = region or Region(0, 0, self.width, self.height)
        with Image.open(self.path) as image:
            return np.asarray(image.convert("RGB"))[top : top + height, left : left + width]


def open_image(path: Path) -> ImageSource:
    with Image.open(path) as image:
        return Photo(path, *image.size)
