"""Writes one small dataset in every format, without any of the code under test."""

import json
from dataclasses import dataclass, field
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import rasterio
from PIL import Image
from rasterio import warp

NAMES = ("car", "bus")
WIDTH, HEIGHT = 160, 128
UTM = "EPSG:32633"
GRID = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)


@dataclass
class Scene:
    stem: str
    pixels: np.ndarray
    objects: list = field(default_factory=list)
    """(class name, (4, 2) corners) pairs."""

    @property
    def size(self):
        return np.array(self.pixels.shape[1::-1])

    def boxes(self):
        return [(name, *c.min(0).tolist(), *c.max(0).tolist()) for name, c in self.objects]


def texture(seed, width=WIDTH, height=HEIGHT):
    coarse = np.random.default_rng(seed).integers(20, 140, (height // 4, width // 4, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def corners(left, top, right, bottom):
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def scene(stem, seed):
    """Three pure red cars and a pure blue bus, at places that depend on the seed."""
    made, random = Scene(stem, texture(seed)), np.random.default_rng(seed)
    for index, name in enumerate(("car", "car", "bus", "car")):
        left, top = 4 + 38 * index + random.integers(8), random.integers(2, 30)
        right, bottom = left + random.integers(18, 28), top + random.integers(18, 28)
        made.pixels[top:bottom, left:right] = (255, 0, 0) if name == "car" else (0, 0, 255)
        made.objects.append((name, corners(left, top, right, bottom)))
    return made


def scenes(count=3, start=0):
    return [scene(f"site{seed}a", seed) for seed in range(start, start + count)]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def put_tiff(path, bands, crs=UTM, transform=GRID, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **options
    ) as file:
        file.write(bands)
    return path


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def yolo_text(one):
    width, height = one.size.tolist()
    return lines(
        (
            NAMES.index(n),
            (a + c) / 2 / width,
            (b + d) / 2 / height,
            (c - a) / width,
            (d - b) / height,
        )
        for n, a, b, c, d in one.boxes()
    )


def obb_text(one):
    return lines((NAMES.index(name), *(c / one.size).ravel()) for name, c in one.objects)


def dota_text(one):
    return "imagesource:drawn\n" + lines((*c.ravel(), name, 0) for name, c in one.objects)


def visdrone_text(one):
    ids = {"car": 4, "bus": 9}
    return lines(((a, b, c - a, d - b, 1, ids[n], 0, 0) for n, a, b, c, d in one.boxes()), ",")


def voc_text(one):
    objects = "".join(
        f"<object>\n<name>{escape(n)}</name><difficult>0</difficult>\n<bndbox><xmin>{a}</xmin>"
        f"<ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax></bndbox>\n</object>\n"
        for n, a, b, c, d in one.boxes()
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*one.size)
    return f'<?xml version="1.0"?>\n<annotation>\n{size}\n{objects}</annotation>\n'


def coco_document(many, suffix=".png", polygons=False):
    annotations = [
        {
            "image_id": 10 * number,
            "category_id": 1 + 6 * NAMES.index(name),
            "bbox": [*c.min(0), *np.ptp(c, axis=0)],
            "segmentation": [c.ravel().tolist()] if polygons else [],
            "iscrowd": 0,
        }
        for number, one in enumerate(many)
        for name, c in one.objects
    ]
    return {
        "images": [
            {
                "id": 10 * n,
                "file_name": s.stem + suffix,
                "width": int(s.size[0]),
                "height": int(s.size[1]),
            }
            for n, s in enumerate(many)
        ],
        "annotations": [{"id": n, **entry} for n, entry in enumerate(annotations)],
        "categories": [{"id": 1 + 6 * n, "name": name} for n, name in enumerate(NAMES)],
    }


def cvat_text(many, suffix=".png", polygons=False):
    def shape(name, c):
        if polygons:
            return f'<polygon label="{name}" points="{";".join(f"{x},{y}" for x, y in c)}"/>\n'
        (a, b), (right, bottom) = c.min(0), c.max(0)
        return f'<box label="{name}" xtl="{a}" ytl="{b}" xbr="{right}" ybr="{bottom}"/>\n'

    images = "".join(
        f"<image name={quoteattr(one.stem + suffix)} "
        f'width="{one.size[0]}" height="{one.size[1]}">\n'
        + "".join(shape(*item) for item in one.objects)
        + "</image>\n"
        for one in many
    )
    return f"<annotations>\n<version>1.1</version>\n{images}</annotations>\n"


def geojson_document(one, crs="EPSG:4326"):
    def ring(c):
        on_map = c[[0, 1, 2, 3, 0]] * (GRID.a, GRID.e) + (GRID.c, GRID.f)
        return list(zip(*warp.transform(UTM, crs, *on_map.T), strict=True))

    features = [
        {
            "type": "Feature",
            "properties": {"class": name},
            "geometry": {"type": "Polygon", "coordinates": [ring(c)]},
        }
        for name, c in one.objects
    ]
    return {"type": "FeatureCollection", "features": features}


_PER_IMAGE = {
    "voc": ("JPEGImages", "Annotations", ".xml", voc_text),
    "yolo": ("images", "labels", ".txt", yolo_text),
    "yolo-obb": ("images", "labels", ".txt", obb_text),
    "dota": ("images", "labelTxt", ".txt", dota_text),
    "visdrone": ("images", "annotations", ".txt", visdrone_text),
}
FORMATS = (*_PER_IMAGE, "coco", "coco-polygons", "cvat", "cvat-polygons", "geojson")
ORIENTED_FORMATS = ("yolo-obb", "dota", "coco-polygons", "cvat-polygons", "geojson")


def write(kind, root, many, suffix=".png"):
    """Returns the first label file."""
    if kind == "geojson":
        for one in many:
            put_tiff(root / f"{one.stem}.tif", one.pixels.transpose(2, 0, 1))
        documents = {f"{one.stem}.geojson": geojson_document(one) for one in many}
        files = [put(root / name, json.dumps(value, indent=1)) for name, value in documents.items()]
        return files[0]
    images, labels, label_suffix, text = _PER_IMAGE.get(kind, ("images", None, None, None))
    for one in many:
        if suffix == ".tif":
            put_tiff(root / images / f"{one.stem}.tif", one.pixels.transpose(2, 0, 1))
        else:
            put(root / images / f"{one.stem}{suffix}", one.pixels)
    polygons = kind.endswith("polygons")
    if kind.startswith("coco"):
        document = json.dumps(coco_document(many, suffix, polygons), indent=1)
        return put(root / "annotations" / "instances.json", document)
    if kind.startswith("cvat"):
        return put(root / "annotations.xml", cvat_text(many, suffix, polygons))
    if kind.startswith("yolo"):
        put(root / "data.yaml", f"names: [{', '.join(NAMES)}]\n")
    files = [put(root / labels / f"{one.stem}{label_suffix}", text(one)) for one in many]
    return files[0]


def as_written(many):
    return [sorted((name, c.round(2).ravel().tolist()) for name, c in s.objects) for s in many]


def as_loaded(dataset):
    return [
        sorted(
            (dataset.class_names[class_id], c.astype(float).round(2).ravel().tolist())
            for class_id, c in zip(sample.labels.class_ids, sample.labels.corners, strict=True)
        )
        for sample in dataset.samples
    ]
