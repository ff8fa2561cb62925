import weakref

import av
import cv2
import numpy as np
import pytest

from aeropatch.data.video import DECODE_AHEAD, open_video, write_video
from aeropatch.errors import InputError
from tests.field.filming import encode, frames_of

RAMP = np.linspace(0.2, 1, 30)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a%d:.mkv", "ffv1"), ("a.mts", "libx264")]
)
def test_chosen_frames_come_in_the_order_shown(tmp_path, name, codec):
    video = open_video(encode(tmp_path / name, frames_of(RAMP), codec=codec))
    assert (video.frame_count, video.size, video.fps) == (30, (96, 64), 10)
    seen = [image.read() for image in video.read([0, 7, 8, 29])]
    assert np.abs(np.subtract(seen, frames_of(RAMP)[[0, 7, 8, 29]], dtype=int)).max() < 12


@pytest.mark.parametrize("rotation_deg", [90, 180, -90])
def test_the_rotation_flag_is_applied_as_opencv_does(tmp_path, rotation_deg):
    path = encode(tmp_path / "a.mp4", frames_of([1, 1]), rotation_deg)
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    video, expected = open_video(path), capture.read()[1]
    assert video.size == expected.shape[1::-1]
    np.testing.assert_allclose(next(video.read([0])).read().astype(int), expected, atol=4)


def test_colors_follow_the_streams_matrix(tmp_path):
    bt709_red = np.repeat(np.uint8([63, 63, 63, 63, 102, 240]), 16 * 64).reshape(1, 96, 64)
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=64)
        stream.codec_context.colorspace = 1
        frame = av.VideoFrame.from_ndarray(bt709_red[0], format="yuv420p")
        frame.colorspace = 1
        container.mux([*stream.encode(frame), *stream.encode()])
    pixels = next(open_video(tmp_path / "a.mp4").read([0])).read()
    np.testing.assert_allclose(pixels[32, 32].astype(int), (255, 0, 0), atol=4)


def test_only_a_few_frames_are_held_at_once(tmp_path):
    video, alive = open_video(encode(tmp_path / "a.mp4", frames_of(RAMP))), weakref.WeakSet()
    for image in video.read(range(30)):
        alive.add(image)
        assert len(alive) <= DECODE_AHEAD


def test_written_videos_keep_their_frames_and_times(tmp_path):
    write_video(tmp_path / "a.mp4", zip([0, 0.1, 0.5], frames_of([1, 1, 1]), strict=True), 10)
    with av.open(tmp_path / "a.mp4") as container:
        assert [frame.time for frame in container.decode(video=0)] == [0, 0.1, 0.5]


@pytest.mark.parametrize("content", [None, b"", b"not a video"])
def test_what_is_no_video_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mp4"):
        open_video(tmp_path / "a.mp4")


def test_a_video_that_ends_early_is_an_error(tmp_path):
    video = open_video(encode(tmp_path / "a.mp4", frames_of(RAMP)))
    encode(video.path, frames_of(RAMP[:9]))
    with pytest.raises(InputError, match="9 of its 30 frames"):
        list(video.read(range(30)))
