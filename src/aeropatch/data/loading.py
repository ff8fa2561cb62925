"""From a path to a dataset."""

from pathlib import Path

import numpy as np
import yaml

from aeropatch.data.dataset import Dataset
from aeropatch.data.images import open_image
from aeropatch.data.text import read_lines, read_text
from aeropatch.data.xml import read_xml
from aeropatch.errors import InputError
from aeropatch.sample import Labels, Sample


def load_dataset(source: Dataset | Path | str, gsd_m: float | None = None) -> Dataset:
    """Read a dataset's folder. `gsd_m` serves where the data states no ground resolution."""
    if isinstance(source, Dataset):
        return source.with_gsd(gsd_m)
    root = Path(source).resolve()
    root = root.parent if root.is_file() else root
    configs = [*root.glob("data.yaml"), *root.parent.glob("data.yaml")]
    names = list(yaml.safe_load(read_text(configs[0]))["names"]) if configs else []
    paths = sorted(path for path in root.rglob("*") if path.suffix in (".jpg", ".png"))
    if not paths:
        raise InputError(f"{source} holds no images.")
    samples = tuple(_sample(root, path, names) for path in paths)
    return Dataset(samples, tuple(names), str(source)).with_gsd(gsd_m)


def _sample(root: Path, path: Path, names: list[str]) -> Sample:
    image, base, rows = open_image(path), path.parent.parent, []
    if (voc := base / "Annotations" / f"{path.stem}.xml").exists():
        for item in read_xml(voc).iter("object"):
            box = [
                float(item.findtext(f"bndbox/{k}", "")) for k in ("xmin", "ymin", "xmax", "ymax")
            ]
            rows.append((_corners(*box), item.findtext("name", "")))
    elif (dota := base / "labelTxt" / f"{path.stem}.txt").exists():
        fields = [line.split() for _, line in read_lines(dota) if ":" not in line]
        rows = [(list(map(float, row[:8])), row[8]) for row in fields]
    elif (yolo := base / "labels" / f"{path.stem}.txt").exists():
        for _, line in read_lines(yolo):
            label, x, y, w, h = np.array(line.split(), float) * [
                1,
                *[image.width, image.height] * 2,
            ]
            rows.append((_corners(x - w / 2, y - h / 2, x + w / 2, y + h / 2), names[int(label)]))
    names.extend(sorted({name for _, name in rows} - set(names)))
    corners = np.array([row[0] for row in rows], np.float32).reshape(-1, 4, 2)
    ids = np.array([names.index(row[1]) for row in rows], np.int64)
    name = path.relative_to(root).as_posix()
    split = base.name if base != root and base.name in ("train", "val", "test") else None
    return Sample(name, image, Labels(corners, ids, ids < 0, ids < 0), name, split)


def _corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]
