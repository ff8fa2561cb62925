import pytest

from aeropatch.errors import InputError
from aeropatch.files import atomic_path
from aeropatch.workspace import claim_file, claim_folder


def interrupted(folder, run):
    def work():
        with claim_folder(folder, run, ["a.txt"]) as workspace:
            (workspace.scratch / "checkpoint").write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fill_disk():
        with atomic_path(tmp_path / "a") as scratch:
            scratch.write_text("ne")
            raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="No space"):
        fill_disk()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a", "old")]


@pytest.mark.parametrize(("seed", "resumes"), [(1, True), (2, False)])
def test_only_the_same_run_finds_its_checkpoint(tmp_path, seed, resumes):
    interrupted(tmp_path, {"seed": 1})
    with claim_folder(tmp_path, {"seed": seed}, ["a.txt"]) as workspace:
        assert (workspace.scratch / "checkpoint").exists() == resumes
    assert not workspace.scratch.exists()


def test_earlier_results_are_set_aside_and_other_files_left(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for text in ("first", "second", "third"):
        with claim_folder(tmp_path, {}, ["a.txt"]):
            (tmp_path / "a.txt").write_text(text)
    kept = ("previous-1/a.txt", "previous-2/a.txt", "a.txt", "notes.txt")
    assert [(tmp_path / name).read_text() for name in kept] == ["first", "second", "third", "mine"]


def test_a_run_that_fails_on_its_input_leaves_earlier_results_in_place(tmp_path):
    (tmp_path / "p.png").write_text("good")
    with pytest.raises(InputError), claim_file(tmp_path / "p.png", {}):
        raise InputError
    assert (tmp_path / "p.png").read_text() == "good"
    assert not (tmp_path / "p-previous-1").exists()


def test_a_run_that_fails_on_its_input_leaves_nothing_to_set_aside(tmp_path):
    with pytest.raises(InputError), claim_folder(tmp_path, {"target": "wrong"}, ["a.txt"]):
        raise InputError
    with claim_folder(tmp_path, {"target": "right"}, ["a.txt"]):
        assert not (tmp_path / "previous-1").exists()


def test_two_runs_cannot_share_a_folder(tmp_path):
    second = claim_folder(tmp_path, {}, [])
    with claim_folder(tmp_path, {}, []), pytest.raises(InputError, match="Another"), second:
        pass
