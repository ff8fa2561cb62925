import pytest

from aeropatch import InputError
from aeropatch.settings.search import Effort
from aeropatch.settings.study import load_study
from tests.study import lab
from tests.study.lab import toy


def test_paths_are_relative_to_the_file_and_take_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGERY", "/imagery")
    detectors = [
        "runs/a/best.pt",
        "runs\\b\\best.pt",
        "own.py:make",
        "pack.age:build",
        "org/model",
        "builtin",
    ]
    file = lab.write_study(
        tmp_path,
        test="${IMAGERY}/test",
        detectors=detectors,
        threats=["on", "t.toml"],
        defense=["mask:m.onnx"],
    )
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    settings = load_study(file)
    assert (settings.train, settings.test.as_posix()) == (tmp_path / "train", "/imagery/test")
    assert settings.threats == ("on", str(tmp_path / "t.toml"))
    assert settings.defense == (f"mask:{tmp_path / 'm.onnx'}",)
    assert {name: one.path for name, one in settings.named_detectors.items()} == {
        "a/best": str(tmp_path / "runs/a/best.pt"),
        "b/best": str(tmp_path / "runs/b/best.pt"),
        "make": f"{tmp_path / 'own.py'}:make",
        "build": "pack.age:build",
        "model": "org/model",
        "builtin": "builtin",
    }


def test_blocks_inherit_and_the_command_line_replaces_every_effort(tmp_path):
    settings = load_study(lab.write_study(tmp_path, also=[{"seconds": 9}, {"seeds": [3]}]))
    found = [(block.steps, block.seconds, block.seeds, block.recipes) for block in settings.blocks]
    assert found == [
        (4, None, (0,), ("thys",)),
        (None, 9, (0,), ("thys",)),
        (4, None, (3,), ("thys",)),
    ]
    replaced = settings.with_effort(Effort(seconds=1)).blocks
    assert {(block.steps, block.seconds) for block in replaced} == {(None, 1)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recipe": ["thys"]}, "study.toml: recipe: unknown key"),
        ({"also": [{"victims": ["z"]}]}, "no detector is named 'z'. Use a, b"),
        ({"seconds": 3}, "either seconds or steps"),
        ({"detectors": []}, "detectors"),
        ({"detectors": [toy("a"), toy("a")]}, "the name 'a' is taken"),
        ({"detectors": [toy("a"), "gone.pt"]}, "Detector gone: There is no detector at"),
        ({"detectors": [toy("Closed")]}, "must give gradients"),
        ({"test": "${NO_SUCH_VARIABLE}/x"}, "Set NO_SUCH_VARIABLE"),
        ({"threats": ["under"]}, "No threat"),
        ({"threats": ["roof"]}, "gsd"),
        ({"area_factors": [100]}, "area_factors: 100 times on"),
        ({"also": [{"steps": 5}]}, "different seconds or steps"),
        ({"seeds": list(range(30_000))}, "over 100,000 cells"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(folder, cli, changes, message):
    result = cli("study", lab.write_study(folder, **changes), "--out", folder / "out")
    assert (result.status, message in result.err) == (2, True), result.err
    assert not (folder / "out").exists()


def test_unlabelled_images_are_refused(run, folder):
    for label in (folder / "test" / "labelTxt").iterdir():
        label.unlink()
    with pytest.raises(InputError, match="has no labels"):
        run()


@pytest.mark.parametrize(("name", "detectors"), [("ap-pa", 10), ("zoo", 6), ("du", 1)])
def test_the_ready_made_studies_load(name, detectors, monkeypatch):
    monkeypatch.setenv("AEROPATCH_DATA", "/data")
    assert len(load_study(lab.ROOT / "studies" / f"{name}.toml").named_detectors) == detectors
