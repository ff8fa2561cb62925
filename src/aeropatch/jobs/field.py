"""Compare footage of the same objects without and with a printed patch."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from aeropatch.data.tracks import Footage, Tracks, fit_tracks, load_tracks, open_footage
from aeropatch.detectors import Detector, Identity, identify, load_detector
from aeropatch.errors import InputError
from aeropatch.jobs import field_checks as checks
from aeropatch.jobs.field_scoring import Scorer, Take
from aeropatch.metrics.field_comparison import Blocks, compare, difference
from aeropatch.metrics.field_results import RESULTS_FILE, FieldResults, Recording
from aeropatch.reporting.field import REPORT_FILE, video_file, write_field_report
from aeropatch.settings.field import FieldSettings
from aeropatch.workspace import claim_folder

ROLES = ("clean", "patched", "control")
Filmed = tuple[Footage | Path | str, Tracks | Path | str]
"""A video or a folder of photographs, and its tracks."""
log = logging.getLogger(__name__)


def field(
    clean: Filmed,
    patched: Filmed,
    detector: Detector | Path | str | None = None,
    settings: FieldSettings | None = None,
    *,
    control: Filmed | None = None,
    out: Path | str,
) -> FieldResults:
    """Score every tracked object in each footage. Writes results, a report and annotated videos.

    `control` shows the same objects under a grey or noise print of the patch's size.
    """
    settings, out = settings or FieldSettings(), Path(out)
    given = {role: one for role, one in zip(ROLES, (clean, patched, control), strict=True) if one}
    footage = {role: open_footage(source) for role, (source, _) in given.items()}
    tracks = {role: load_tracks(given[role][1], footage[role].frame_count) for role in given}
    checks.refuse_swapped(footage, tracks)
    detector = load_detector(detector, settings.input_size)
    target = checks.tracked_target(tracks["clean"], detector.class_names, settings.target)
    takes = [_take(role, footage[role], tracks.pop(role), target.name, settings) for role in given]
    warnings = list(checks.pairing_warnings(takes, settings.name_attribute))
    identity, recordings = identify(detector), {}
    with claim_folder(out, _describe(takes, identity, settings), _outputs(out, takes)) as workspace:
        for take in takes:
            scorer = Scorer(take, settings.threshold)
            scorer.run(detector, target.detector_id, workspace.scratch / f"{take.role}.npz")
            recordings[take.role] = scorer.recording(settings.block_frames)
            if not settings.no_video:
                heading = f"SIMULATED, {take.role}" if settings.simulated else take.role
                scorer.write_annotated(out / video_file(take.role), heading)
        name = detector.class_names[target.detector_id]
        results = _results(recordings, identity, name, settings, warnings)
        results.save(out)
        write_field_report(out, results)
    for warning in results.warnings:
        log.warning("%s", warning)
    return results


def _take(role: str, footage: Footage, tracks: Tracks, label: str, settings: FieldSettings) -> Take:
    tracks = checks.labelled_as(tracks, label)
    found = fit_tracks(tracks, footage, label, settings.name_attribute, settings.include_occluded)
    return Take(role, footage, tracks.path, found)


def _describe(
    takes: Sequence[Take], detector: Identity, settings: FieldSettings
) -> dict[str, object]:
    return {
        "job": "field",
        "inputs": {t.role: [t.footage.content_hash, t.sightings.fingerprint] for t in takes},
        "detector": detector.fingerprint,
        "settings": settings.model_dump(mode="json"),
    }


def _outputs(out: Path, takes: Sequence[Take]) -> list[str]:
    names = [RESULTS_FILE, REPORT_FILE, *map(video_file, ROLES)]
    for take in takes:
        if take.footage.path.resolve() in {(out / name).resolve() for name in names}:
            raise InputError(f"{take.footage.path} is an output of `field`. Give the raw footage.")
    return names


def _results(
    recordings: Mapping[str, Recording],
    detector: Identity,
    target: str,
    settings: FieldSettings,
    warnings: Sequence[str],
) -> FieldResults:
    blocks = {r: Blocks(one, settings.threshold, ROLES.index(r)) for r, one in recordings.items()}
    comparisons = {r: compare(blocks["clean"], blocks[r]) for r in blocks if r != "clean"}
    return FieldResults(
        simulated=settings.simulated,
        detector=detector.name,
        detector_fingerprint=detector.fingerprint,
        target=target,
        settings=settings,
        warnings=[
            *dict.fromkeys(warnings),
            *checks.result_warnings(recordings, comparisons["patched"]),
        ],
        comparisons=comparisons,
        patched_minus_control=difference(*blocks.values()) if "control" in blocks else None,
        recordings=dict(recordings),
    )
