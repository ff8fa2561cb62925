"""Runs the detector over one footage, a frame at a time, and scores each tracked object."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aeropatch import progress
from aeropatch.data.tracks import Footage, Sightings
from aeropatch.data.video import write_video
from aeropatch.detectors import Detector
from aeropatch.files import atomic_path
from aeropatch.inference import detect_sample, prefetched
from aeropatch.metrics.field import default_block_frames
from aeropatch.metrics.field_results import Recording, Series, Still
from aeropatch.metrics.outcomes import best_scores
from aeropatch.metrics.precision import MIN_SCORE
from aeropatch.reporting.field_frames import Mark, annotated_frame, still_jpeg, video_size
from aeropatch.sample import Labels, Sample

CHECKPOINT_SECONDS = 30
MAX_STILLS = 60
PHOTOS_PER_SECOND = 2


@dataclass(frozen=True, eq=False)
class Take:
    """One footage with its tracks."""

    role: str
    """clean, patched or control."""
    footage: Footage
    tracks_path: Path
    sightings: Sightings


class Scorer:
    """Its arrays follow the take's sightings."""

    def __init__(self, take: Take, threshold: float) -> None:
        self._take, self._threshold = take, threshold
        self._frames, sightings = take.sightings.by_frame(), take.sightings
        self._scores, self._ious = np.zeros((2, len(sightings.frames)), dtype=np.float32)
        self._found = np.full_like(sightings.corners, np.nan)
        by_object = sightings.objects.argsort(kind="stable")
        self._rows_of = np.split(by_object, np.bincount(sightings.objects).cumsum()[:-1])
        self._stills: dict[int, str] = {}
        self._done, self._seconds = 0, 0.0

    def run(self, detector: Detector, class_id: int, checkpoint: Path) -> None:
        """Carries on from `checkpoint`, and keeps it up to date."""
        self._restore(checkpoint)
        pictured = {int(rows[len(rows) // 2]) for rows in self._rows_of[:MAX_STILLS]}
        left, saved_at = self._frames[self._done :], self._seconds
        started = time.perf_counter() - self._seconds
        samples = progress.track(self._samples(left), len(left), f"Scoring {self._take.role}")
        for sample, (_, rows) in zip(samples, left, strict=True):
            self._score(sample, rows, detector, class_id)
            for row in pictured.intersection(range(rows.start, rows.stop)):
                self._stills[row] = still_jpeg(sample.image, self._mark(row))
            self._done, self._seconds = self._done + 1, time.perf_counter() - started
            if self._seconds - saved_at >= CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved_at = self._seconds
        self._save(checkpoint)

    def recording(self, block_frames: int | None) -> Recording:
        footage, sightings = self._take.footage, self._take.sightings
        step = (
            int(np.median(np.diff([frame for frame, _ in self._frames]))) if self._done > 1 else 1
        )
        scored_fps = footage.fps and footage.fps / step
        return Recording(
            footage=footage.path.resolve().name,
            footage_hash=footage.content_hash,
            tracks=self._take.tracks_path.resolve().name,
            tracks_hash=sightings.fingerprint,
            fps=footage.fps,
            scored_frames=self._done,
            block_frames=block_frames or default_block_frames(self._done, scored_fps),
            seconds=self._seconds,
            attribute_sets=[dict(pairs) for pairs in sightings.attribute_sets],
            objects={name: self._series(index) for index, name in enumerate(sightings.names)},
        )

    def write_annotated(self, path: Path, heading: str) -> None:
        """The scored frames, at the footage's own pace."""
        footage, frames = self._take.footage, [frame for frame, _ in self._frames]
        size, fps = video_size(*footage.size_of(frames[0])), footage.fps or PHOTOS_PER_SECOND
        images = progress.track(footage.read(frames), len(frames), f"Drawing {self._take.role}")
        drawn = (
            (
                (frame - frames[0]) / fps,
                annotated_frame(image, self._marks(rows), f"{heading}, frame {frame}", size),
            )
            for image, (frame, rows) in zip(images, self._frames, strict=True)
        )
        write_video(path, drawn, fps)

    def _samples(self, frames: list[tuple[int, slice]]) -> Iterator[Sample]:
        footage = self._take.footage
        images = footage.read([frame for frame, _ in frames])
        samples = (
            Sample(f"{footage.path}, frame {frame}", image, self._labels(rows), self._take.role)
            for image, (frame, rows) in zip(images, frames, strict=True)
        )
        return samples if footage.fps else prefetched(samples)

    def _labels(self, rows: slice) -> Labels:
        sightings = self._take.sightings
        never = np.zeros(rows.stop - rows.start, dtype=np.bool_)
        class_ids = never.astype(np.int64)
        return Labels(sightings.corners[rows], class_ids, never, never, sightings.oriented)

    def _score(self, sample: Sample, rows: slice, detector: Detector, class_id: int) -> None:
        detections = detect_sample(sample, detector, min(MIN_SCORE, self._threshold))
        objects, own = sample.labels.boxes, detections[detections.labels == class_id]
        self._scores[rows] = best_scores(objects, own)[0].numpy()
        confident = own[own.confidence >= self._threshold]
        if len(confident):
            overlap = objects.iou(confident).numpy()
            self._ious[rows] = ious = overlap.max(1)
            nearest = confident.corners.numpy()[overlap.argmax(1)]
            self._found[rows] = np.where(ious[:, None, None] > 0, nearest, np.nan)

    def _marks(self, rows: slice) -> list[Mark]:
        return [self._mark(row) for row in range(rows.start, rows.stop)]

    def _mark(self, row: int) -> Mark:
        sightings, score = self._take.sightings, self._scores[row]
        name, detected = sightings.names[sightings.objects[row]], bool(score >= self._threshold)
        return Mark(name, sightings.corners[row], float(score), detected, self._found[row])

    def _series(self, index: int) -> Series:
        sightings, rows = self._take.sightings, self._rows_of[index]
        middle, still = int(rows[len(rows) // 2]), None
        if jpeg := self._stills.get(middle):
            still = Still(frame=sightings.frames[middle], score=self._scores[middle], jpeg=jpeg)
        return Series(
            frames=sightings.frames[rows].tolist(),
            scores=self._scores[rows],
            ious=self._ious[rows],
            attributes=sightings.attributes[rows].tolist(),
            still=still,
        )

    def _save(self, checkpoint: Path) -> None:
        state = json.dumps([self._done, self._seconds, list(self._stills.items())]).encode()
        with atomic_path(checkpoint) as scratch, scratch.open("wb") as file:
            np.savez(file, scores=self._scores, ious=self._ious, found=self._found, state=state)

    def _restore(self, checkpoint: Path) -> None:
        if not checkpoint.exists():
            return
        with np.load(checkpoint) as saved:
            self._scores, self._ious, self._found = saved["scores"], saved["ious"], saved["found"]
            self._done, self._seconds, stills = json.loads(saved["state"].item())
        self._stills = dict(stills)
