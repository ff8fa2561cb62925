import json
import shutil

import pytest
import torch

from aeropatch.detectors import identify, load_detector
from aeropatch.detectors.saved import save_model
from aeropatch.errors import InputError
from aeropatch.hardening import adversary
from aeropatch.hardening.lessons import Lessons
from aeropatch.jobs import harden as job
from aeropatch.jobs.sparring import Sparring, open_splits, protect_detector
from aeropatch.reporting.hardening import write_hardening_report
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.hardening import Comparison, Hardening, Standing
from aeropatch.scenes import generate_scenes
from aeropatch.settings.hardening import HardenSettings
from aeropatch.training import loop
from tests.toys import RedSquareDetector, write_dota

QUICK = HardenSettings(target="aircraft", steps=4, crops=4)


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def scenes():
    return generate_scenes(8, seed=21, size_px=160)


def test_the_command_hardens_a_bare_folder_against_two_threats(cli, scenes, tmp_path):
    source, out = tmp_path / "<b>mine.safetensors", tmp_path / "hard.safetensors"
    save_model(source, load_detector(None))
    original, data = source.read_bytes(), write_dota(scenes, tmp_path / "data")
    options = ["--target", "aircraft", "--steps", 4, "--crops", 4, "--fail-under", 1, "--json"]
    threats = ["--threat", "on", "--threat", "beside"]
    run = cli("harden", data, "--detector", source, "--out", out, *threats, *options)
    result, folder = json.loads(run.out), tmp_path / "hard-report"

    assert source.read_bytes() == original
    hardened = identify(load_detector(result["model"])).fingerprint
    assert hardened != identify(load_detector(source)).fingerprint
    before, after = (Evaluation.load(folder / name) for name in ("before-2", "after-2"))
    assert (after.detector.fingerprint, after.threat.name) == (hardened, "beside")
    assert after.patches["old-ap"].fingerprint == before.patches["patch-ap"].fingerprint
    assert after.patches["patch-ap"].origin.seed != QUICK.seed
    assert not any(patch.seen_images for patch in after.patches.values())
    lowest = min(figures.ap50 for name, figures in after.conditions.items() if name != "clean")
    assert result["threats"][1]["after"]["worst_ap50"] == lowest
    assert run.status == int(min(one["after"]["worst_ap50"] for one in result["threats"]) < 1)

    page = (folder / "report.html").read_text()
    assert "&lt;b&gt;mine" in page
    assert "<b>mine" not in page
    moved = shutil.move(folder, tmp_path / "moved")
    (moved / "report.html").unlink()
    write_hardening_report(moved)
    assert (moved / "report.html").read_text() == page


def test_a_run_resumes_in_training_and_in_its_audits(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(adversary, "CHECKPOINT_EVERY_S", 0)
    prepare, audit, steps, audits = Lessons.prepare, job.audit_splits, [], []

    def prepared(lessons, step, learner):
        steps.append((step, sum(s.updates for s in lessons._adversary._squads[0]._searchers)))
        if len(steps) == 3:
            raise Killed
        return prepare(lessons, step, learner)

    def audited(splits, detector, settings, out, *others):
        audits.append(out.name)
        if len(audits) == 2:
            raise Killed
        return audit(splits, detector, settings, out, *others)

    monkeypatch.setattr(Lessons, "prepare", prepared)
    monkeypatch.setattr(job, "audit_splits", audited)
    out = tmp_path / "model"
    for _ in range(2):
        with pytest.raises(Killed):
            job.harden(scenes, None, QUICK, out=out)
    weights = out.read_bytes()
    results = job.harden(scenes, None, QUICK, out=out)
    assert steps == [(n, int(n * adversary.SEARCH_STEPS)) for n in (0, 1, 2, 2, 3)]
    assert audits == ["before", "after", "after"]
    assert out.read_bytes() == weights
    assert results == Hardening.load(job.report_folder(out))


def test_steps_and_seed_decide_the_weights(scenes, tmp_path):
    def weights(name, seed):
        detector, settings = load_detector(None), QUICK.replace(seed=seed, steps=3)
        splits = open_splits((scenes, None, None), detector, settings)
        job.fine_tune(Sparring(splits, detector, settings), "labels", tmp_path / name)
        return load_detector(tmp_path / name).network.head.weight

    first = weights("first", 1)
    assert torch.allclose(first, weights("again", 1), atol=1e-3 * torch.cuda.is_available())
    assert not torch.equal(first, weights("other", 2))


@pytest.mark.parametrize(("has_val", "has_test"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_no_image_is_lost_or_used_twice(scenes, has_val, has_test):
    val, test = (generate_scenes(2, seed, 160) for seed in (22, 23))
    sources = (scenes, val if has_val else None, test if has_test else None)
    splits = open_splits(sources, load_detector(None), QUICK)
    used = sorted(sample.name for part in splits for sample in part.samples)
    assert used == sorted(sample.name for part in sources if part for sample in part.samples)
    for given, part in zip(sources[1:], splits[1:], strict=True):
        assert len(part)
        assert given is None or [s.name for s in part.samples] == [s.name for s in given.samples]
    assert any("flattered" in note for note in splits.test.notes) != has_test


def test_the_given_detector_is_never_the_output(tmp_path):
    for name in ("net.cfg", "net.weights", "tuned"):
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to(tmp_path / "tuned")
    for source, out in [
        (tmp_path / "tuned", "tuned"),
        (tmp_path / "tuned", "link"),
        (tmp_path / "net.cfg", "net.weights"),
        (f"mine:build+{tmp_path / 'tuned'}", "tuned"),
        (tmp_path, "new.safetensors"),
    ]:
        with pytest.raises(InputError, match="another --out"):
            protect_detector(source, tmp_path / out)
    protect_detector(tmp_path / "net.cfg", tmp_path / "tuned")


def test_a_detector_without_weights_is_refused_before_anything_is_written(scenes, tmp_path):
    with pytest.raises(InputError, match="cannot be trained"):
        job.harden(scenes, RedSquareDetector(), out=tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_poor_result_is_warned_of():
    def results(clean, worst, kept_step=9):
        before = Standing(clean_ap50=0.9, worst_ap50=0.5, worst_hidden=0.4)
        after = Standing(clean_ap50=clean, worst_ap50=worst, worst_hidden=0.1)
        facts = {"model": "m", "method": "teacher", "seconds": 1, "images": 1, "hardware": ""}
        return Hardening(
            original={"name": "n", "fingerprint": "f"},
            settings={},
            training=facts | {"steps": 9, "kept_step": kept_step},
            comparisons=[Comparison(threat="on", before=before, after=after)],
        )

    assert results(0.9, 0.6).comparisons[0].recovered == pytest.approx(0.25)
    assert results(0.895, 0.85).warnings == []
    for poor, words in [
        (results(0.9, 0.6), "less than 75%"),
        (results(0.87, 0.85), "fell by 0.030"),
        (results(0.9, 0.85, kept_step=4), "step 4 of 9"),
    ]:
        assert [words in warning for warning in poor.warnings] == [True]
