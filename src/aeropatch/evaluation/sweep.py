"""How damage changes along each axis of the print-and-capture model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from aeropatch import progress
from aeropatch.evaluation.measure import Trial
from aeropatch.patch import Patch
from aeropatch.results.evaluation import CLEAN, SweepPoint, scoreboard
from aeropatch.sample import Sample
from aeropatch.threat import Capture

SWEPT_IMAGES = 8
LEVELS = {
    "gamut": (0.5, 1),
    "placement_error": (0.05, 0.15),
    "view_angle_deg": (20, 45),
    "altitude": (1.5, 2),
    "optical_blur_px": (1, 2),
    "motion_blur_px": (3, 7),
    "shadow": (0.3, 0.6),
    "exposure_ev": (-1, 1),
    "sensor_noise": (0.02, 0.06),
    "jpeg_quality": (60, 20),
}
PATCH_ONLY_AXES = ("gamut", "placement_error")


def sweep(
    trial: Trial, samples: Sequence[Sample], patches: Mapping[str, Patch]
) -> tuple[SweepPoint, ...]:
    """On a few evenly spaced images, one axis at a time, each including its ideal level."""
    holding = [sample for sample in samples if any(trial.describe(sample).patched)]
    chosen = holding[:: max(len(holding) // SWEPT_IMAGES, 1)][:SWEPT_IMAGES]
    if not chosen:
        return ()
    images, ideal = [trial.describe(sample) for sample in chosen], Capture.ideal()

    def under(capture: Capture) -> Trial:
        return replace(trial, threat=trial.threat.replace(capture=capture, weather=()))

    baseline, points = under(ideal).measure(chosen, patches), []
    for axis, levels in progress.track(LEVELS.items(), len(LEVELS), "Sweeping the camera"):
        clean = baseline[CLEAN] if axis in PATCH_ONLY_AXES else None
        measured = {getattr(ideal, axis)[0]: baseline}
        for level in levels:
            measured[level] = under(Capture.ideal(**{axis: level})).measure(chosen, patches, clean)
        for level, outcomes in sorted(measured.items()):
            boards = {name: scoreboard(images, o, outcomes[CLEAN]) for name, o in outcomes.items()}
            figures = {name: board.figures for name, board in boards.items()}
            points.append(SweepPoint(axis=axis, level=level, conditions=figures))
    return tuple(points)
