import json
import re

import numpy as np
import pytest
from PIL import Image

from aeropatch.data.video import open_video
from aeropatch.errors import InputError
from aeropatch.jobs import field_scoring
from aeropatch.jobs.field import field
from aeropatch.metrics.field_results import FieldResults
from aeropatch.reporting.field import verdict, write_field_report
from aeropatch.settings.field import FieldSettings
from tests.field.filming import LANES, BrightnessDetector, box, cvat, encode, frames_of, mot

FRAMES = 60
NAME = "<script>$x^$ _blue"
QUIET = FieldSettings(no_video=True)
DETECTOR = "tests.field.filming:BrightnessDetector"


def tracks(path, meta="", reverse=False):
    """The upper car enters the shade at frame 30. The lower stays in the sun."""
    upper = [
        box(0, attributes={"name": NAME.replace("<", "&lt;"), "light": "sun"}),
        box(30, attributes={"light": "shade"}),
        box(FRAMES - 1),
    ]
    lower = [
        box(0, LANES[1], attributes={"name": "red", "light": "sun"}),
        box(FRAMES - 1, LANES[1]),
    ]
    return cvat(path, *([lower, upper] if reverse else [upper, lower]), meta=meta)


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    scores = {
        "clean": ([1.0] * 30 + [0.6] * 30, [0.8] * FRAMES),
        "patched": ([0.5] * 30 + [0.3] * 30, [0.2] * FRAMES),
        "control": ([0.9] * 30 + [0.54] * 30, [0.72] * FRAMES),
    }
    return {
        role: (
            encode(folder / f"{role}.mp4", frames_of(*lanes)),
            tracks(folder / f"{role}.xml", f"<source>{role}.mp4</source>", role == "patched"),
        )
        for role, lanes in scores.items()
    }


@pytest.fixture(scope="module")
def done(takes, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("done"), FieldSettings(simulated=True)
    filmed = (takes["clean"], takes["patched"])
    return out, field(*filmed, BrightnessDetector(), settings, control=takes["control"], out=out)


def test_figures_match_those_worked_on_paper(done):
    result = done[1].comparisons["patched"]
    close = lambda *values: pytest.approx(values, abs=0.015)  # noqa: E731
    figures = {row.name: (row.ratios.osr, row.ratios.ndr) for row in result.objects}
    assert figures == {NAME: close(0.4 / 0.8, 0.5), "red": close(0.2 / 0.8, 0)}
    assert (result.overall.osr, result.overall.ndr) == close(0.375, 0.25)
    groups = {g.value: (g.ratios.objects, g.ratios.osr, g.ratios.ndr) for g in result.groups}
    assert groups == {"sun": close(2, 0.375, 0.5), "shade": close(1, 0.5, 0)}
    assert (result.objects[0].before.iou, result.objects[0].after.iou) == close(1, 0.5)
    assert (done[1].patched_minus_control.osr,) == close(0.375 - 0.9)
    assert done[1].warnings == []


def test_the_report_says_simulated_escapes_names_and_rebuilds_from_results(done):
    out, results = done
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "In simulated footage the patch lowers scores more than the control" in page
    assert NAME not in page
    assert "&lt;script&gt;$x^$ _blue" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    saved = json.loads((out / "results.json").read_bytes())
    assert (saved["kind"], saved["format_version"], saved["simulated"]) == ("field", 1, True)
    assert write_field_report(out).read_text(encoding="utf-8") == page
    assert FieldResults.load(out).comparisons == results.comparisons


def test_the_verdict_claims_no_more_than_the_intervals_allow(done):
    results = done[1]
    tie = results.patched_minus_control.replace(osr_interval=(-0.2, 0.01))
    assert "no more than" in verdict(results.replace(patched_minus_control=tie)).headline
    assert "covering alone" in verdict(results.replace(patched_minus_control=None)).headline


def test_the_annotated_video_marks_missed_objects(done):
    def orange_pixels(role):
        video = open_video(done[0] / f"annotated-{role}.mp4")
        assert (video.frame_count, video.fps) == (FRAMES, pytest.approx(10, abs=0.2))
        pixels = next(video.read([40])).read().astype(int)
        return (pixels[..., 0] - pixels[..., 2] > 80).sum()

    assert orange_pixels("clean") == 0 < orange_pixels("patched")


def test_newer_results_are_refused(tmp_path):
    (tmp_path / "results.json").write_text('{"kind": "field", "format_version": 2}')
    with pytest.raises(InputError, match="newer"):
        write_field_report(tmp_path)


def test_a_turned_video_and_photographs_with_mot_tracks(tmp_path):
    sideways = np.rot90(frames_of([0.8] * 3), -1, axes=(1, 2))
    clean = encode(tmp_path / "clean.mp4", sideways, rotation_deg=90)
    (tmp_path / "photos").mkdir()
    for number, pixels in zip((9, 10, 11), frames_of([0.2, 0.4, 0.6]), strict=True):
        Image.fromarray(pixels).save(tmp_path / f"photos/{number}.png")
    gt, settings = mot(tmp_path / "gt.txt", 3, LANES[:1]), FieldSettings(target="car")
    filmed = ((clean, gt), (tmp_path / "photos", gt))
    results = field(*filmed, BrightnessDetector(), settings, out=tmp_path / "out")
    np.testing.assert_allclose(
        results.recordings["patched"].objects["track 0"].scores, [0.2, 0.4, 0.6]
    )
    overall = results.comparisons["patched"].overall
    assert (overall.osr, overall.ndr) == pytest.approx((0.5, 2 / 3), abs=0.01)
    assert "too few frames" in verdict(results).headline
    assert open_video(tmp_path / "out/annotated-patched.mp4").frame_count == 3


def test_objects_that_are_never_detected_give_no_figure(takes, tmp_path):
    settings = QUIET.replace(target="car=tree")
    results = field(takes["clean"], takes["patched"], BrightnessDetector(), settings, out=tmp_path)
    assert results.comparisons["patched"].overall.osr is None
    assert "misses the objects even without" in (tmp_path / "report.html").read_text("utf-8")


def test_an_interrupted_run_resumes_with_the_same_results(takes, done, tmp_path, monkeypatch):
    calls, detect = [], BrightnessDetector.detect

    def interrupted_once(self, images, min_score):
        calls.append(1)
        if len(calls) == FRAMES + 40:
            raise KeyboardInterrupt
        return detect(self, images, min_score)

    monkeypatch.setattr(field_scoring, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(BrightnessDetector, "detect", interrupted_once)
    arguments = (takes["clean"], takes["patched"], BrightnessDetector(), QUIET)
    with pytest.raises(KeyboardInterrupt):
        field(*arguments, out=tmp_path)
    resumed = field(*arguments, out=tmp_path)
    assert len(calls) == 2 * FRAMES + 1
    assert resumed.comparisons["patched"] == done[1].comparisons["patched"]
    assert resumed.recordings["patched"].objects["red"].still is not None


def test_mismatched_inputs_are_refused_before_anything_is_written(takes, tmp_path):
    (clean, clean_tracks), (patched, patched_tracks) = takes["clean"], takes["patched"]
    cases = {
        "Swap": ((clean, patched_tracks), (patched, clean_tracks)),
        "share no object": (takes["clean"], (patched, mot(tmp_path / "gt.txt", 9))),
        r"long\.txt does not fit .*patched\.mp4": (
            takes["clean"],
            (patched, mot(tmp_path / "long.txt", 61)),
        ),
        "no boxes": ((clean, cvat(tmp_path / "empty.xml")), takes["patched"]),
    }
    for message, filmed in cases.items():
        with pytest.raises(InputError, match=message):
            field(*filmed, BrightnessDetector(), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command(cli, takes, tmp_path):
    options = ["--detector", DETECTOR, "--out", tmp_path, "--no-video", "--threshold", 0.25]
    for role in ("clean", "patched"):
        options += [f"--{role}", takes[role][0], f"--{role}-tracks", takes[role][1]]
    values = cli("field", *options, "--json").json
    assert (values["osr"], values["ndr"]) == pytest.approx((0.375, 0.5), abs=0.015)
    assert "No control footage" in values["warnings"][0]
    assert not list(tmp_path.glob("*.mp4"))
    assert "--control-tracks" in cli("field", *options, "--control", "c.mp4").err
