"""Seeded properties of every parser: what is written is read back, and damage never crashes one.

The label formats' round trips are in test_formats.py.
"""

import json
import random
import re
from contextlib import suppress

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from aeropatch.data import load_dataset
from aeropatch.data.config import read_config
from aeropatch.data.tracks import load_tracks
from aeropatch.errors import InputError
from aeropatch.printing.palette import load_palette
from aeropatch.threat import load_threat
from tests.data import writers as w

MUTATIONS = 100
INSERTS = (
    *(b"", b"-", b"-1", b"0", b"1e308", b"1e18", b"nan", b"\0", b"\xff", b"null", b"true"),
    *(b"[]", b"{}", b'"', b'""', b"<", b"\n", b" 9 ", b",", b"#", b"~stranger", b"x" * 300),
)
"""No slash, so that a mutated path stays inside the test's own folder."""
words = st.text("abcXYZéß東09-_:#'", min_size=1, max_size=6)
names = st.lists(words | st.sampled_from(["no", "null", "747", "1.0"]), min_size=1, unique=True)
quarters = st.integers(1, 2000).map(lambda value: value / 4)
sightings = st.dictionaries(
    st.tuples(st.integers(0, 3), st.integers(0, 9)), st.tuples(*[quarters] * 4), min_size=1
)
"""From a track and a frame to left, top, width and height."""
SEEN = {(0, 0): (10.5, 20, 30, 40), (0, 2): (12, 21, 30, 40), (1, 1): (90, 80, 20, 10.25)}


def mot_text(seen):
    rows = ((frame + 1, track, *box, 1, 1, 1) for (track, frame), box in seen.items())
    return w.lines(rows, ",")


def cvat_video_text(seen):
    def boxes(track):
        return "".join(
            f'<box frame="{frame}" xtl="{x}" ytl="{y}" xbr="{x + a}" ybr="{y + b}" keyframe="0"/>\n'
            for (own, frame), (x, y, a, b) in seen.items()
            if own == track
        )

    tracks = "".join(f'<track id="{n}" label="car">\n{boxes(n)}</track>\n' for n in range(4))
    meta = "<meta><task><start_frame>0</start_frame><stop_frame>9</stop_frame></task></meta>"
    return f"<annotations>\n{meta}\n{tracks}</annotations>"


def threat_text(name, pieces):
    tables = "".join(
        f"[[pieces]]\nsize_m = [{width}, {height}]\nangle_deg = {angle}\n"
        for width, height, angle in pieces
    )
    return f"name = {json.dumps(name)}\n{tables}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@settings(max_examples=25)
@given(names, st.booleans(), st.sampled_from([True, False, None]))
def test_data_yaml_round_trips(folder, classes, numbered, flow):
    document = {"names": dict(enumerate(classes)) if numbered else classes, "val": ["a b", "C:\\c"]}
    text = yaml.safe_dump(document, default_flow_style=flow, allow_unicode=numbered)
    config = read_config(w.put(folder / "data.yaml", text))
    assert config.names == dict(enumerate(classes))
    assert config.entries == (("val", "a b"), ("val", "C:\\c"))


@pytest.mark.parametrize(("name", "text"), [("gt.txt", mot_text), ("a.xml", cvat_video_text)])
@settings(max_examples=20)
@given(sightings)
def test_tracks_round_trip(folder, name, text, seen):
    read = {
        (int(track.id), frame): (x - width / 2, y - height / 2, width, height)
        for track in load_tracks(w.put(folder / name, text(seen))).tracks
        for frame, (x, y, width, height, _) in zip(track.frames, track.boxes, strict=True)
    }
    assert read == seen


@pytest.mark.parametrize(
    "line", [lambda c: "#" + bytes(c).hex(), lambda c: ",".join(str(value / 255) for value in c)]
)
@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=1, max_size=5))
def test_palettes_round_trip(folder, line, colors):
    palette = load_palette(w.put(folder / "palette.txt", "\n".join(map(line, colors))))
    assert np.array_equal((palette * 255).round(), colors)


@settings(max_examples=20)
@given(words, st.lists(st.tuples(quarters, quarters, quarters), min_size=1, max_size=3))
def test_threats_round_trip(folder, name, pieces):
    threat = load_threat(w.put(folder / "threat.toml", threat_text(name, pieces)))
    assert threat.name == name
    assert [(*piece.size_m, piece.angle_deg) for piece in threat.pieces] == pieces


def mutated(content, rng):
    """One value replaced, or a few bytes inserted, overwritten or cut off anywhere."""
    values = [match.span() for match in re.finditer(rb'"[^"\n]*"(?!:)|[\w.]+', content)]
    start = rng.randrange(len(content))
    anywhere = start, start + rng.choice((0, 1, 4, len(content)))
    start, stop = rng.choice(values) if rng.random() < 0.6 else anywhere
    return content[:start] + rng.choice(INSERTS) + content[stop:]


def assert_survives_damage(file, read):
    clean, rng, loaded = file.read_bytes(), random.Random(0), 0
    for _ in range(MUTATIONS):
        w.put(file, mutated(clean, rng))
        with suppress(InputError):
            assert all(np.isfinite(values).all() for values in read()), file.read_bytes()
            loaded += 1
    assert loaded


def sizes(root):
    return [sample.labels.sizes_px for sample in load_dataset(root).samples]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", w.FORMATS)
def test_mutated_labels(tmp_path, kind):
    assert_survives_damage(w.write(kind, tmp_path, w.scenes(1)), lambda: sizes(tmp_path))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "path: .\ntrain: [images]\nval: images\nnames:\n 0: car\n 1: bus\n"),
        ("classes.txt", "car\nbus\n"),
        ("train.txt", "images/site0a.png\n"),
    ],
)
def test_mutated_configuration(tmp_path, name, text):
    w.write("yolo", tmp_path, w.scenes(1))
    (tmp_path / "data.yaml").unlink()
    file = w.put(tmp_path / name, text)
    assert_survives_damage(file, lambda: sizes(tmp_path if name == "classes.txt" else file))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "text"), [("gt.txt", mot_text), ("a.xml", cvat_video_text)])
def test_mutated_tracks(tmp_path, name, text):
    file = w.put(tmp_path / name, text(SEEN))
    assert_survives_damage(file, lambda: [track.boxes for track in load_tracks(file).tracks])


def test_mutated_palettes(tmp_path):
    file = w.put(tmp_path / "palette.csv", "r,g,b\n0.1,0.5,1\n#20a0ff\n")
    assert_survives_damage(file, lambda: [load_palette(file)])


def test_mutated_threats(tmp_path):
    w.put(tmp_path / "inks.txt", "#000000\n")
    text = 'base = "roof"\npalette = "inks.txt"\n' + threat_text("mine", [(1.5, 2, 30)])
    file = w.put(tmp_path / "threat.toml", text + "[variation]\nscale = [0.9, 1.1]\n")
    assert_survives_damage(file, lambda: [piece.size_m for piece in load_threat(file).pieces])
