"""Video files, decoded and encoded one frame at a time."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from aeropatch.errors import InputError
from aeropatch.files import atomic_path, hash_file
from aeropatch.sample import ArrayImage, ImageSource, Pixels

DECODE_AHEAD = 3
FALLBACK_FPS = 25
MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True, eq=False)
class Video:
    """Frames count from 0 in the order shown. Sizes and pixels are upright."""

    path: Path
    frame_count: int
    fps: float
    """The average, where the rate varies."""
    size: tuple[int, int]
    """Width and height."""

    @cached_property
    def content_hash(self) -> str:
        return hash_file(self.path)

    def size_of(self, frame: int) -> tuple[int, int]:
        return self.size

    def read(self, frames: Sequence[int]) -> Iterator[ImageSource]:
        """The given frames, which ascend. Another thread decodes a few ahead."""
        decoding = self._decode(frames)
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(next, decoding) for _ in frames)
            waiting = deque(itertools.islice(jobs, DECODE_AHEAD))
            while waiting:
                waiting.extend(itertools.islice(jobs, 1))
                yield waiting.popleft().result()

    def _decode(self, frames: Sequence[int]) -> Iterator[ImageSource]:
        wanted, converter, decoded = set(frames), VideoReformatter(), 0
        with _opened(self.path) as container:
            for decoded, frame in enumerate(container.decode(video=0), start=1):
                if decoded - 1 not in wanted:
                    continue
                image = _upright(frame, converter)
                if (image.width, image.height) != self.size:
                    raise InputError(
                        f"{self.path} changes size at frame {decoded - 1}. Cut it there."
                    )
                yield image
        raise InputError(
            f"{self.path} is damaged: {decoded} of its {self.frame_count} frames can be decoded. "
            "Copy it from the camera again."
        )


def open_video(path: Path) -> Video:
    with _opened(path) as container:
        first = next(container.decode(video=0), None)
        if first is None:
            raise InputError(f"{path} has no frames. Give a video or a folder of photographs.")
        image, stream = _upright(first, VideoReformatter()), container.streams.video[0]
        fps = float(stream.average_rate or stream.guessed_rate or FALLBACK_FPS)
    # Headers often omit the count, or include frames that an edit has cut.
    with _opened(path) as container:
        count = sum(bool(p.size) and not p.is_discard for p in container.demux(video=0))
    return Video(path, count, fps, (image.width, image.height))


def write_video(path: Path, frames: Iterable[tuple[float, Pixels]], fps: float) -> None:
    """H.264 in MP4, from each frame's time in seconds and its pixels. Sides must be even."""
    with atomic_path(path) as scratch, av.open(scratch, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        encoder, moment = stream.codec_context, -1
        for seconds, pixels in frames:
            if moment < 0:
                encoder.height, encoder.width = pixels.shape[:2]
                encoder.pix_fmt, encoder.time_base = "yuv420p", MILLISECOND
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            moment = max(math.floor(seconds / MILLISECOND + 0.5), moment + 1)
            frame.pts, frame.time_base = moment, MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        # A playlist that poses as a video must not reach the network.
        with av.open(path.resolve(), options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no picture. Give a video or a folder of photographs.")
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"Cannot read {path} as a video: {error.strerror}. Give an intact video file or a "
            "folder of photographs."
        ) from error


def _upright(frame: av.VideoFrame, converter: VideoReformatter) -> ArrayImage:
    pixels = converter.reformat(frame, format="rgb24").to_ndarray()
    turned = np.rot90(pixels, round(frame.rotation / 90))
    return ArrayImage(np.ascontiguousarray(turned, dtype=np.uint8))
