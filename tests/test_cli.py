import json
import re
import subprocess
import sys

import pytest

from aeropatch import Patch
from aeropatch.cli import COMMANDS
from tests.toys import red_squares, write_dota

TOY = ("--detector", "tests.toys:RedSquareDetector")


@pytest.fixture
def data(tmp_path):
    return write_dota(red_squares(16), tmp_path / "data")


def test_audit_splits_searches_and_gates(cli, data, tmp_path):
    out = tmp_path / "audit"
    run = cli("audit", data, *TOY, "--steps", 40, "--out", out, "--json", "--fail-under", 0.0)
    conditions = run.json["conditions"]
    assert list(conditions) == ["clean", "grey", "noise", "patch-ap", "patch-hide"]
    assert conditions["patch-hide"]["hidden"] > conditions["grey"]["hidden"] + 0.5
    assert not any("searched or chosen" in warning for warning in run.json["warnings"])
    assert Patch.load(out / "patch-hide.png").origin.goal == "hide"
    assert json.loads((out / "run.json").read_text())["settings"]["steps"] == 40

    page = (out / "report.html").read_bytes()
    (out / "report.html").unlink()
    assert cli("report", out).status == 0
    assert (out / "report.html").read_bytes() == page


def test_a_defended_audit_explains_its_further_patches(cli, tmp_path):
    data = write_dota(red_squares(4, size=128, objects=2), tmp_path / "data")
    run = cli("audit", data, *TOY, "--defense", "jpeg", "--steps", 1, "--out", tmp_path / "a")
    page = (tmp_path / "a" / "report.html").read_text()
    assert "again without the defense" in run.err
    assert "the transferred patches without it" in page
    assert "patch-blind was searched without gradients" in page


def test_a_failed_gate_exits_with_one(cli, data, tmp_path):
    (tmp_path / "big.toml").write_text("[[pieces]]\narea_share = 0.6")
    threat = ("--threat", tmp_path / "big.toml")
    run = cli(
        "audit", data, *TOY, *threat, "--steps", 2, "--out", tmp_path / "a", "--fail-under", 0.5
    )
    assert run.status == 1
    assert "FAILED" in run.out


def test_evaluate_uses_the_threat_that_the_patch_records(cli, data, tmp_path):
    patch = tmp_path / "patch.png"
    assert (
        cli("optimize", data, *TOY, "--threat", "beside", "--steps", 2, "--out", patch).status == 0
    )
    conditions = cli("evaluate", data, *TOY, "--patch", patch, "--json").json["conditions"]
    assert list(conditions) == ["clean", "grey", "noise", "patch"]
    assert conditions["grey"]["aorr"] < 0.01


def test_detect_writes_coco_results(cli, data, tmp_path):
    assert cli("detect", data, *TOY, "--min-score", 0.5, "--out", tmp_path / "d.json").status == 0
    first = [
        row["bbox"] for row in json.loads((tmp_path / "d.json").read_text()) if row["image_id"] == 0
    ]
    corners = red_squares(1).samples[0].labels.corners[:, 0].tolist()
    assert sorted(first) == sorted([x, y, 24, 24] for x, y in corners)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--seconds", "-1"], "greater than 0"),
        (["--seconds", "nan"], "finite"),
        (["--seconds", "3", "--steps", "3"], "either seconds or steps"),
        (["--threat", "under"], "No threat under"),
        (["--threat", "roof"], "--gsd"),
        (["--target", "ship"], "They have: square"),
        (["--goal", "win"], "hide"),
        (["--object-length", "long"], "--object-length: should be a valid number\n"),
        (["--input-size", "big"], "--input-size: should be a valid integer, or 'native'\n"),
        (["--stepz", "3"], "--stepz"),
    ],
)
def test_bad_input_gives_one_message_and_status_two(cli, data, tmp_path, arguments, cause):
    run = cli("optimize", data, *TOY, "--out", tmp_path / "p.png", *arguments)
    assert (run.status, run.out) == (2, "")
    assert cause in run.err.split("error: ")[1]
    assert not (tmp_path / "p.png").exists()


@pytest.mark.parametrize(
    ("name", "out"), [("optimize", "patch.jpg"), ("check", "sheet.pdf"), ("detect", "found.csv")]
)
def test_an_output_is_never_saved_under_another_format_s_name(cli, data, tmp_path, name, out):
    run = cli(name, data, *TOY, "--out", tmp_path / out)
    assert run.status == 2
    assert f"--out is {tmp_path / out}, but" in run.err
    assert not (tmp_path / out).exists()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_only_what_can_be_typed(cli, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "300")
    page = cli(name, "--help").out
    assert not re.findall(
        r"--threat\.|--data\b|\|(?:THREAT|CHOICE)|default: (?:[(\]]|False|None)", page
    )


def test_no_help_page_loads_torch():
    script = (
        "import sys; from aeropatch.cli import COMMANDS, main\n"
        "assert not any(main([name, '--help']) for name in COMMANDS)\n"
        "assert 'torch' not in sys.modules"
    )
    pages = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    assert pages.stdout.count("Usage: aeropatch") == len(COMMANDS)
