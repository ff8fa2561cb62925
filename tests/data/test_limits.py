"""Each limit at its real value, in a process with little memory and processor time."""

import json
import os
import struct
import subprocess
import sys
import zlib

import pytest
import rasterio

from aeropatch.data import limits, load_dataset
from aeropatch.errors import InputError
from tests.data import writers as w

CAPPED = """
import json, pathlib, resource, sys, time
from aeropatch.data import load_dataset
from aeropatch.data.tracks import load_tracks
from aeropatch.errors import InputError
from aeropatch.patch import Patch
from aeropatch.printing.palette import load_palette
from aeropatch.sample import Region
from aeropatch.threat import load_threat

READERS = dict(threat=load_threat, palette=load_palette, tracks=load_tracks, patch=Patch.load)
imported = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (imported + (500 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)

def outcome(folder):
    try:
        for file in pathlib.Path(folder).iterdir():
            if file.stem in READERS:
                return repr(READERS[file.stem](file))
        image = load_dataset(folder).samples[0].image
        return str(image.read(Region(image.width - 64, image.height - 64, 64, 64)).shape)
    except InputError as error:
        return str(error)

print(json.dumps([outcome(folder) for folder in sys.argv[1:]]))
"""


def oversized(name, limit):
    return lambda root: os.truncate(w.put(root / name, "0"), limit + 1)


def png_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT"


def jpeg_header(root):
    content = w.put(root / "b.jpg", w.texture(0)).read_bytes()
    (root / "a.png").unlink()
    w.put(root / "b.jpg", content.replace(struct.pack(">HH", w.HEIGHT, w.WIDTH), b"\x60\0" * 2, 1))


def long_track(last_frame):
    box = '<box frame="0" xtl="0" ytl="0" xbr="9" ybr="9"/>'
    meta = f"<meta><task><stop_frame>{last_frame}</stop_frame></task></meta>"
    return f'<annotations>{meta}<track id="0" label="car">{box}</track></annotations>'


def sparse_tiff(side, block):
    def write(root):
        (root / "a.png").unlink()
        options = {"tiled": True, "blockxsize": block, "blockysize": block, "sparse_ok": True}
        profile = (side, side, 1, w.UTM, w.GRID, "uint8")
        rasterio.open(root / "a.tif", "w", "GTiff", *profile, **options, bigtiff="yes").close()

    return write


def text(name, make):
    return lambda root: w.put(root / name, make())


def nested_aliases(levels, width):
    rows = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, levels))
    return "a0: &a0 [x]\n" + "\n".join(rows) + f"\nnames: *a{levels - 1}"


def nested_entities():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    return f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e9;</annotation>'


CASES = {
    "text size": (oversized("a.txt", limits.MAX_TEXT_BYTES), "limit for such a file is 32"),
    "xml size": (oversized("a.xml", limits.MAX_XML_BYTES), "limit for such a file is 256"),
    "json size": (oversized("b.json", limits.MAX_JSON_BYTES), "limit for such a file is 512"),
    "yaml size": (oversized("data.yaml", limits.MAX_YAML_BYTES), "limit for such a file is 1"),
    "objects": (text("a.txt", lambda: "0 .5 .5 .1 .1\n" * 200_001), "more objects in one image"),
    "short lines": (text("a.txt", lambda: "0\n" * 16_000_000), "more objects in one image"),
    "long line": (text("a.txt", lambda: "0.5 " * 8_000_000), "more characters in one line"),
    "classes": (
        text("a.txt", lambda: "".join(f"{n} .5 .5 .1 .1\n" for n in range(10_001))),
        "more classes",
    ),
    "xml elements": (text("a.xml", lambda: "<a>" * 3_000_001), "more XML elements"),
    "xml entities": (text("a.xml", nested_entities), "declares XML entities"),
    "json depth": (text("b.json", lambda: "[" * 1_000_000), "not valid JSON"),
    "yaml aliases": (text("data.yaml", lambda: nested_aliases(12, 12)), "more YAML aliases"),
    "yaml expansion": (text("data.yaml", lambda: nested_aliases(45, 2)), "must be plain text"),
    "yaml depth": (text("data.yaml", lambda: "[" * 1_000_000), "more levels"),
    "json containers": (text("b.json", lambda: "[" + "[]," * 20_000_000), "more lists and objects"),
    "toml size": (oversized("threat.toml", 1 << 20), "over 1 MiB"),
    "toml depth": (text("threat.toml", lambda: "a = " + "[" * 500_000), "not valid TOML"),
    "toml key": (text("threat.toml", lambda: "a." * 400_000 + "a = 1"), "over 200 parts"),
    "palette size": (oversized("palette.txt", 1 << 20), "over 1 MiB"),
    "palette colors": (text("palette.txt", lambda: "#102030\n" * 4097), "Give 1 to 4096"),
    "track boxes": (text("tracks.xml", lambda: long_track(5_000_000)), "over 5,000,000 boxes"),
    "track frames": (text("tracks.xml", lambda: long_track(10**12)), "0 to 100,000,000"),
    "patch pixels": (text("patch.png", lambda: png_header(8001)), "over 64,000,000 pixels"),
    "png pixels": (text("a.png", lambda: png_header(23_000)), "more pixels than the limit of 500,"),
    "jpeg pixels": (jpeg_header, "more pixels than the limit of 500,"),
    "raster pixels": (sparse_tiff(200_001, 4096), "more pixels than the limit of 40,000,000,000"),
    "raster block": (sparse_tiff(23_040, 23_040), "more pixels in one piece"),
    "largest raster": (sparse_tiff(200_000, 512), "(64, 64, 3)"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("caps memory as Linux does")
    folders = [tmp_path_factory.mktemp("limit") for _ in CASES]
    for folder, (write, _) in zip(folders, CASES.values(), strict=True):
        w.put(folder / "a.png", w.texture(0))
        write(folder)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED, *folders]
    run = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert run.returncode == 0, run.stderr
    return dict(zip(CASES, json.loads(run.stdout), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_limit(outcomes, case):
    assert CASES[case][1] in outcomes[case]


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 5)
    w.write("voc", tmp_path, w.scenes(3))
    with pytest.raises(InputError, match="more files than the limit of 5"):
        load_dataset(tmp_path)
