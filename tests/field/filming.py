"""Tiny footage with known answers: an object's brightness is the score that it gets."""

import av
import numpy as np
import torch

from aeropatch.boxes import Boxes

WIDTH, HEIGHT, SIDE = 96, 64, 16
LANES = (8, 40)


class BrightnessDetector:
    """Finds one square in each lane, and scores it by its brightness."""

    class_names = ("tree", "car")

    def detect(self, images, min_score):
        return [self._squares(image.cpu(), min_score) for image in images]

    def _squares(self, image, min_score):
        boxes, scores = [], []
        for top in LANES:
            line = image[1, top + SIDE // 2]
            lit = (line > max(line.max() / 2, min_score, 0.03)).nonzero()[:, 0].tolist()
            if lit:
                boxes.append([lit[0], top, lit[-1] + 1, top + SIDE])
                scores.append(line[lit].median())
        return Boxes.from_xyxy(
            torch.tensor(boxes).float(), torch.ones(len(boxes)), torch.tensor(scores)
        )


def left_at(frame):
    return 4 + frame % 70


def frames_of(*lanes):
    """A frame for each score in `lanes`. The squares move a pixel a frame."""
    frames = np.zeros((len(lanes[0]), HEIGHT, WIDTH, 3), dtype=np.uint8)
    for top, scores in zip(LANES, lanes, strict=False):
        for frame, score in enumerate(scores):
            left = left_at(frame)
            frames[frame, top : top + SIDE, left : left + SIDE] = round(score * 255)
    return frames


def encode(path, frames, rotation_deg=0, codec="libx264", fps=10):
    """Nearly lossless. `rotation_deg` is the flag that players turn the picture by."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, fps, {"crf": "4"} if codec != "ffv1" else {})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames.shape[1:3]
        encoder.pix_fmt = "yuv420p"
        if rotation_deg:
            stream.set_display_rotation(rotation_deg)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")))
        container.mux(stream.encode())
    return path


def box(frame=None, top=LANES[0], left=None, attributes=None, **flags):
    left = left_at(frame) if left is None else left
    values = {"xtl": left, "ytl": top, "xbr": left + SIDE, "ybr": top + SIDE, **flags}
    values |= {} if frame is None else {"frame": frame}
    inner = "".join(f'<attribute name="{k}">{v}</attribute>' for k, v in (attributes or {}).items())
    return "<box " + " ".join(f'{k}="{v}"' for k, v in values.items()) + f">{inner}</box>"


def cvat(path, *tracks, meta="", label="car"):
    """Each track is a list of shapes."""
    body = "".join(
        f'<track id="{number}" label="{label}">{"".join(shapes)}</track>'
        for number, shapes in enumerate(tracks)
    )
    text = f"<annotations><meta><task>{meta}</task></meta>{body}</annotations>"
    path.write_text(text, encoding="utf-8")
    return path


def mot(path, count, lanes=LANES):
    rows = (
        f"{frame + 1},{number},{left_at(frame)},{top},{SIDE},{SIDE},1,-1,-1,-1"
        for number, top in enumerate(lanes)
        for frame in range(count)
    )
    path.write_text("\n".join(rows))
    return path
