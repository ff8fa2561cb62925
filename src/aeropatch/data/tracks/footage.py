"""A video or a folder of photographs, behind one contract."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aeropatch.data.images import open_image
from aeropatch.data.paths import is_image, walk
from aeropatch.data.video import Video, open_video
from aeropatch.errors import InputError
from aeropatch.files import hash_file, hash_values
from aeropatch.sample import ImageSource


@dataclass(frozen=True, eq=False)
class PhotoFolder:
    """Frames count from 0 in the order of the names, with 2.jpg before 10.jpg."""

    path: Path
    photos: tuple[Path, ...]
    fps: None = None

    @property
    def frame_count(self) -> int:
        return len(self.photos)

    @cached_property
    def content_hash(self) -> str:
        return hash_values([hash_file(photo) for photo in self.photos])

    def size_of(self, frame: int) -> tuple[int, int]:
        image = open_image(self.photos[frame])
        return image.width, image.height

    def read(self, frames: Sequence[int]) -> Iterator[ImageSource]:
        return (open_image(self.photos[frame]) for frame in frames)


Footage = Video | PhotoFolder


def open_footage(source: Footage | Path | str) -> Footage:
    if not isinstance(source, Path | str):
        return source
    path = Path(source)
    if not path.is_dir():
        return open_video(path)
    photos = list(filter(is_image, walk(path)))
    if not photos:
        raise InputError(f"{path} holds no photographs. Give a folder of them, or a video file.")
    return PhotoFolder(path, tuple(sorted(photos, key=lambda file: natural_order(str(file)))))


def natural_order(name: str) -> list[tuple[str, int]]:
    """A sort key that compares runs of digits as numbers."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]
