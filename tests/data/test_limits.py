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
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from aeropatch.data import load_dataset
from aeropatch.errors import InputError
from aeropatch.sample import Region

def outcome(folder):
    try:
        image = load_dataset(folder).samples[0].image
        return str(image.read(Region(image.width - 64, image.height - 64, 64, 64)).shape)
    except InputError as error:
        return str(error)

print(json.dumps([outcome(folder) for folder in sys.argv[1:]]))
"""


def oversized(name, limit):
    return lambda root: os.truncate(w.put(root / name, "0"), limit + 1)


def png_header(root):
    header = b"IHDR" + struct.pack(">IIBBBBB", 23_000, 23_000, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    w.put(root / "a.png", b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT")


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
    "photo pixels": (png_header, "more pixels than the limit of 500,000,000"),
    "raster pixels": (sparse_tiff(200_001, 4096), "more pixels than the limit of 40,000,000,000"),
    "raster block": (sparse_tiff(23_040, 23_040), "more pixels in one piece"),
    "largest raster": (sparse_tiff(200_000, 512), "(64, 64, 3)"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    pytest.importorskip("resource")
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
