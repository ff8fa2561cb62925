"""What a stopped run leaves, and what the next one makes of it. benchmarks/kills.py does more."""

import subprocess
import sys

from aeropatch.workspace import claim_folder

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from aeropatch.files import atomic_path, write_text
from aeropatch.workspace import claim_folder

out = pathlib.Path(sys.argv[1])
with claim_folder(out, {"seed": 1}, ["best.txt", "figures"]) as workspace:
    write_text(out / "best.txt", "first")
    write_text(workspace.scratch / "checkpoint", "step 7")
    with atomic_path(out / "best.txt") as one, atomic_path(out / "figures" / "a.svg") as other:
        one.write_text("sec")
        other.write_text("<sv")
        os._exit(9)
"""


def test_a_killed_run_frees_its_lock_and_resumes_without_its_cut_writes(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path], check=False)
    assert (killed.returncode, len([*tmp_path.rglob("*.partial")])) == (9, 2)
    with claim_folder(tmp_path, {"seed": 1}, ["best.txt", "figures"]) as workspace:
        assert (workspace.scratch / "checkpoint").read_text() == "step 7"
    assert (tmp_path / "best.txt").read_text() == "first"
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.glob("previous-*")]


def test_a_run_that_never_began_is_not_kept_as_earlier_results(tmp_path):
    (tmp_path / ".aeropatch").mkdir()
    with claim_folder(tmp_path, {}, []):
        assert not [*tmp_path.glob("previous-*")]
