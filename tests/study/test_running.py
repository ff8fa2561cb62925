import csv
import errno
import shutil

import pytest

from aeropatch import EvaluationSettings, InputError, Patch, evaluate
from aeropatch.evaluation.measure import Trial
from aeropatch.jobs.study import forecast_study
from aeropatch.jobs.study.cache import Cache
from tests.study import lab
from tests.study.lab import CALLS, toy

IMAGES = 3
THREE = [toy("a"), toy("b"), toy("c")]


def matrix(folder, out="out"):
    return (folder / out / "matrix.csv").read_bytes()


def rows(folder):
    return list(csv.DictReader(matrix(folder).decode().splitlines()))


def nudge_a_label(folder, split):
    label = sorted((folder / split / "labelTxt").iterdir())[0]
    label.write_text("".join(label.read_text().splitlines(keepends=True)[1:]))


def test_a_cell_and_its_baselines_are_what_evaluate_gives(run, folder):
    study = run()
    cell = next(cell for cell in study.attacks if (cell.source, cell.victim) == ("a", "b"))
    patch = Patch.load(folder / "out" / "patches" / study.patches[cell.patch].file)
    evaluation = evaluate(folder / "test", lab.b(), patch, EvaluationSettings())
    found = {row.source: row.measurement.figures for row in study.baselines(cell)}
    assert found | {"patch": cell.measurement.figures} == evaluation.conditions
    interval = evaluation.boards["patch"].interval("aorr")
    assert interval.low < interval.high
    assert cell.estimate("aorr").interval == pytest.approx(interval, abs=1e-4)


def test_baselines_are_measured_once_however_many_cells_share_them(run):
    run(threats=["on", "beside"], seeds=[0, 1], also=[{"resolutions": [50], "sources": ["a"]}])
    clean, controls, patches = 1, 2 * 2, 2 * 2 * 2
    assert CALLS["images", "a"] == IMAGES * (clean + controls + patches)
    assert CALLS["steps"] == 4 * patches


def test_a_finished_study_computes_nothing_again(run, folder):
    run()
    first = matrix(folder)
    run()
    assert (CALLS.total(), matrix(folder)) == (0, first)
    assert not list((folder / "out").glob("previous*"))
    (folder / "out" / "results.json").unlink()
    run()
    assert (CALLS.total(), matrix(folder)) == (0, first)


def test_a_new_detector_costs_its_row_and_column(run, folder):
    run()
    before = rows(folder)
    run(detectors=THREE)
    assert (CALLS["steps"], CALLS["steps", "c"]) == (4, 4)
    assert [CALLS["images", name] for name in "abc"] == [IMAGES, IMAGES, IMAGES * 6]
    assert all(row in rows(folder) for row in before)


def test_a_changed_label_recomputes_what_it_touches(run, folder):
    run()
    nudge_a_label(folder, "test")
    run()
    assert (CALLS["steps"], CALLS["images", "a"]) == (0, 5)
    run("fresh")
    assert matrix(folder) == matrix(folder, "fresh")
    nudge_a_label(folder, "train")
    run()
    assert (CALLS["steps"], CALLS["images", "a"]) == (8, 2 * IMAGES)


def test_a_new_search_version_searches_again(run, monkeypatch):
    run()
    monkeypatch.setattr("aeropatch.jobs.study.plan.SEARCH_VERSION", -1)
    run()
    assert CALLS["steps"] == 8


def test_damaged_cache_files_are_made_again(run, folder):
    run()
    first = matrix(folder)
    for kind in ("patches", "passes", "cells"):
        for path in (folder / "out" / "cache").glob(f"*/{kind}/*"):
            path.write_bytes(path.read_bytes()[:99])
    (folder / "out" / "report.html").unlink()
    run()
    assert matrix(folder) == first


def test_a_killed_study_resumes_to_the_unbroken_result(run, folder):
    settings = {"recipes": ["ap-pa", "search"], "sources": ["a"]}
    unbroken = run("unbroken", **settings)
    for kill in ({"steps": 6}, {"images": 24}):
        lab.KILL_AT = kill
        with pytest.raises(KeyboardInterrupt):
            run(**settings)
    assert CALLS["steps"] == 4
    lab.KILL_AT = {}
    resumed = run(**settings)
    assert (CALLS["steps"], CALLS["images"]) == (0, 4 * IMAGES)
    assert matrix(folder) == matrix(folder, "unbroken")
    assert [p.picture for p in resumed.patches.values()] == [
        p.picture for p in unbroken.patches.values()
    ]


def test_one_dataset_is_split_three_ways(run, folder):
    study = run(train=".", val=None, test=None)
    assert (study.images, study.failed) == (IMAGES, [])
    assert not any("searched or chosen on" in warning for warning in study.warnings)


def test_a_failed_cell_shows_its_cause_and_the_rest_go_on(run, folder):
    detectors = [toy("a"), toy("broken"), toy("Closed")]
    run(detectors=detectors, sources=["a", "Closed"])
    found = {(row["source"], row["victim"]): row for row in rows(folder)}
    assert {found["a", victim]["status"] for victim in ("a", "Closed")} == {"done"}
    assert (found["a", "broken"]["status"], found["a", "broken"]["ap50"]) == ("failed", "")
    assert "RuntimeError: the lens fell off" in found["a", "broken"]["failure"]
    assert "gives no gradients" in found["Closed", "a"]["failure"]
    assert "the lens fell off" in (folder / "out" / "report.html").read_text()


def test_one_condition_that_fails_spares_those_measured_with_it(run, monkeypatch):
    def textures(trial, patch, real=Trial.textures):
        if (patch.pieces[0][..., :3] == 128).all():
            raise MemoryError
        return real(trial, patch)

    with monkeypatch.context() as failing:
        failing.setattr(Trial, "textures", textures)
        assert [cell.source for cell in run().failed] == ["grey", "grey"]
    assert not run().failed
    assert CALLS["images"] == 2 * IMAGES


def test_a_full_disk_stops_the_study_at_once(run, monkeypatch):
    def save(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Cache, "save_outcomes", save)
    with pytest.raises(OSError, match="No space"):
        run()
    assert CALLS["images"] == IMAGES


def test_a_study_with_no_result_is_an_error(run):
    with pytest.raises(InputError, match=r"Every cell .* the lens fell off"):
        run(detectors=[toy("broken")])


def test_blocks_add_cells_without_the_full_product(run):
    also = [
        {"sources": [], "leave_one_out": True},
        {"sources": [["b", "a"]], "victims": ["c"]},
        {"victims": ["a"], "area_factors": [2], "steps": 2},
    ]
    study = run(detectors=THREE, sources=["a"], also=also)
    assert [cell.at("source", "victim", "area_factor", "access") for cell in study.attacks] == [
        ("a", "a", 1, "white-box"),
        *(("a", victim, 1, "transfer") for victim in "bc"),
        *((f"all but {victim}", victim, 1, "transfer") for victim in "abc"),
        ("a & b", "c", 1, "transfer"),
        ("a", "a", 2, "white-box"),
    ]
    assert [patch.steps for patch in study.patches.values()] == [4, 4, 4, 4, 2]
    small, large = (study.baselines(study.attacks[index])[1] for index in (0, -1))
    assert large.damage("aorr") > small.damage("aorr")


def test_weather_is_tested_against_the_clean_image_in_that_weather(run, folder):
    both = [False, True]
    study = run(detectors=[toy("a")], search_weather=both, test_weather=both, metric="aorr")
    assert len(study.patches) == 2
    cell = next(cell for cell in study.attacks if cell.test_weather and not cell.search_weather)
    patch = folder / "out" / "patches" / study.patches[cell.patch].file
    evaluation = evaluate(folder / "test", lab.a(), patch, EvaluationSettings(weather=True))
    assert cell.measurement.figures == evaluation.conditions["patch"]
    assert "| a | on | thys, G/C+W | " in (folder / "out" / "tables.md").read_text()


def test_a_searched_outline_has_controls_of_its_own(run, folder):
    study = run(detectors=[toy("a")], threats=["on-shaped"], seeds=[0, 1])
    for cell in study.attacks:
        patch = folder / "out" / "patches" / study.patches[cell.patch].file
        expected = evaluate(folder / "test", lab.a(), patch).conditions["grey"]
        greys = [row for row in study.baselines(cell) if row.source == "grey"]
        assert [grey.measurement.figures for grey in greys] == [expected]


def test_a_defended_copy_is_another_victim(run):
    study = run(detectors=[toy("a"), {"path": toy("a"), "defense": ["median"]}], sources=["a"])
    plain, defended = study.attacks
    assert defended.victim == "a+median"
    assert defended.measurement.figures != plain.measurement.figures
    assert any("on a+median itself" in warning for warning in study.warnings)


def test_searching_on_test_images_is_flagged(run):
    assert any("on 3 of the 3 test" in warning for warning in run(test="train").warnings)


def test_a_dry_run_lists_what_is_left_and_writes_nothing(run, folder, cli):
    run()
    shutil.copytree(folder / "out", folder / "before")
    file = lab.write_study(folder, detectors=THREE)
    left = cli("study", file, "--out", folder / "out", "--dry-run", "--json").json
    assert [task["description"] for task in left["searches"]] == [
        "c, on, thys, 50 px, seed 0, 4 steps"
    ]
    assert [task["description"] for task in left["passes"]] == [
        "a, 3 images",
        "b, 3 images",
        "c, 18 images",
    ]
    assert (left["cells"], left["cached_cells"]) == (18, 10)
    assert len(list((folder / "out").rglob("*"))) == len(list((folder / "before").rglob("*")))
    timed = forecast_study(lab.write_study(folder, steps=None, seconds=500))
    assert 1000 < timed.seconds < 1100
