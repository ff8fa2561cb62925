"""What an input at each limit costs to `check`, under a cap on memory and processor time.

    python benchmarks/limits.py

tests/data/test_limits.py tries the inputs just past each limit, apart from the count of files.
Exits 1 if a run breaks its cap or gives the wrong answer. Needs Linux.
"""

import json
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measured import run
from PIL import Image

from aeropatch.data import limits

MEMORY_CAP_BYTES, CPU_CAP_S = 6 * 10**9, 120
SIDE_PX, IMAGES = 1000, 20
LINKS = 1000


def boxes(count: int) -> Iterator[tuple[int, int, int, int]]:
    """Left, top, right and bottom, all different."""
    return ((n % 900, n // 900, n % 900 + 40, n // 900 + 40) for n in range(count))


def blank(folder: Path, count: int = 1) -> list[str]:
    names = [f"{chr(97 + number)}.png" for number in range(count)]
    for shade, name in enumerate(names):
        Image.new("L", (SIDE_PX, SIDE_PX), shade).save(folder / name)
    return names


def dota(folder: Path, objects: int, classes: int) -> int:
    blank(folder)
    with (folder / "a.txt").open("w") as file:
        for n, (left, top, right, bottom) in enumerate(boxes(objects)):
            file.write(
                f"{left} {top} {right} {top} {right} {bottom} {left} {bottom} c{n % classes}\n"
            )
    return objects


def xml(folder: Path) -> int:
    each, flags = (
        limits.MAX_XML_ELEMENTS // IMAGES // 5 - 1,
        '<attribute name="a">b</attribute>' * 4,
    )
    shapes = "".join(
        '<box label="car" xtl="{}" ytl="{}" xbr="{}" ybr="{}">{}</box>\n'.format(*box, flags)
        for box in boxes(each)
    )
    images = "".join(f'<image name="{name}">{shapes}</image>' for name in blank(folder, IMAGES))
    (folder / "annotations.xml").write_text(f"<annotations>{images}</annotations>")
    return each * IMAGES


def coco(folder: Path) -> int:
    """Most of its bytes are silhouettes, as in COCO's own files."""
    images = [{"id": n, "file_name": name} for n, name in enumerate(blank(folder, IMAGES))]
    outline = json.dumps([[100.25 + n for n in range(240)]])
    each = limits.MAX_JSON_BYTES // IMAGES // (len(outline) + 90)
    entries = ",".join(
        f'{{"image_id": {n}, "category_id": 1, "bbox": [{x}, {y}, 40, 40], '
        f'"segmentation": {outline}}}'
        for n in range(IMAGES)
        for x, y, _, _ in boxes(each)
    )
    (folder / "a.json").write_text(
        f'{{"images": {json.dumps(images)}, "annotations": [{entries}]}}'
    )
    return each * IMAGES


def png(folder: Path) -> int:
    side = math.isqrt(limits.MAX_DECODED_PIXELS)
    Image.new("1", (side, side)).save(folder / "a.png")
    return 0


def files(folder: Path) -> str:
    """Links to one folder stand for many."""
    (folder / "0").mkdir()
    for number in range(limits.MAX_FILES // LINKS + 1):
        (folder / "0" / f"{number}.jpg").touch()
    for number in range(1, LINKS):
        (folder / str(number)).symlink_to("0")
    return "more files than the limit"


CASES = {
    "objects in one image": lambda folder: dota(folder, limits.MAX_OBJECTS_PER_IMAGE, 1),
    "classes": lambda folder: dota(folder, limits.MAX_CLASSES, limits.MAX_CLASSES),
    "XML elements": xml,
    "JSON size": coco,
    "PNG pixels": png,
    "files, past the limit": files,
}
"""Each writes a dataset, and returns its number of objects or the refusal to expect."""


def holds(name: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        expected = CASES[name](Path(folder))
        checked = run("check", folder, memory_cap_bytes=MEMORY_CAP_BYTES, cpu_cap_s=CPU_CAP_S)
    if isinstance(expected, str):
        right = expected in checked.log
    else:
        right = bool(checked.answer) and sum(checked.answer["objects"].values()) == expected
    print(f"{name}: {checked}" + ("" if right else f"\n  FAULT: {checked.log[-500:]}"))
    return right


if __name__ == "__main__":
    sys.exit(not all([holds(name) for name in sys.argv[1:] or CASES]))  # noqa: C419
