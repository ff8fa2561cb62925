"""Files as editors, spreadsheets and tools save them: the clean result, or a clear message."""

import json
import unicodedata

import numpy as np
import pytest

from aeropatch.data import load_dataset
from aeropatch.errors import InputError
from aeropatch.workspace import claim_file
from tests.data import writers as w

SCENES = w.scenes(2)
TEXT_FORMATS = ("yolo", "yolo-obb", "dota", "visdrone")
ANY_FILE = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "no last newline": str.rstrip,
}


def fields(text, separator, each=str):
    rows = (line.replace(",", " ").split() for line in text.splitlines())
    return "\n".join(separator.join(map(each, row)) for row in rows)


TABLES = {
    "tabs": lambda text: fields(text, "\t"),
    "commas": lambda text: fields(text, ", "),
    "quoted": lambda text: fields(text, ",", '"{}"'.format),
    "decimal commas": lambda text: fields(text, ";", lambda field: field.replace(".", ",")),
    "spaced decimal commas": lambda text: fields(text, " ", lambda field: field.replace(".", ",")),
    "header": lambda text: "class x y width height\n" + text,
    "excel's separator line": lambda text: "sep=;\n" + fields(text, ";") + ";;\n;;;;",
    "comment": lambda text: "# checked\n" + text + ",,,,\n",
}


def yolo(root, text, names="names: [car, bus]"):
    w.put(root / "images/a.png", w.texture(0))
    w.put(root / "labels/a.txt", text)
    if names:
        w.put(root / "data.yaml", names)
    return load_dataset(root)


@pytest.mark.parametrize("kind", w.FORMATS)
def test_saved_forms_give_the_clean_result(tmp_path, kind):
    file = w.write(kind, tmp_path, SCENES)
    clean = file.read_text()
    for name, change in (ANY_FILE | (TABLES if kind in TEXT_FORMATS else {})).items():
        w.put(file, change(clean))
        assert w.as_loaded(load_dataset(tmp_path)) == w.as_written(SCENES), name


@pytest.mark.parametrize("kind", ["voc", "cvat", "coco", "geojson"])
def test_xml_and_json_in_utf16(tmp_path, kind):
    file = w.write(kind, tmp_path, SCENES)
    w.put(file, file.read_text().encode("utf-16"))
    assert w.as_loaded(load_dataset(tmp_path)) == w.as_written(SCENES)


@pytest.mark.parametrize("kind", ["voc", "yolo", "dota", "coco", "cvat"])
def test_names_in_any_case_and_script(tmp_path, kind):
    scenes = [w.scene("Aéroport 東京 [1].v2", 0)]
    root = tmp_path / "my [data]"
    file = w.write(kind, root, scenes, ".PNG")
    file.rename(file.with_name(unicodedata.normalize("NFD", file.name.upper())))
    w.put(root / "images/._resource.png", b"\0")
    assert w.as_loaded(load_dataset(root)) == w.as_written(scenes)


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("1 .5 .5 .5 .5", "names: [car, bus]", "bus"),
        ("1.0 5e-1 .5 .5 .5 0.87", "names: [car, bus]", "bus"),
        ("2 .5 .5 .5 .5", "names: [car, bus]", "bus"),
        ("7 .5 .5 .5 .5", "names:\n\t1: car\n\t7: bus", "bus"),
        ("7 .5 .5 .5 .5", None, "7"),
        ("bus .5 .5 .5 .5", None, "bus"),
        ("1 80 64 80 64", "\ufeffnames:\r\n- car\r\n- no\r\n", "no"),
    ],
)
def test_yolo_ids_scores_and_units(tmp_path, text, names, expected):
    dataset = yolo(tmp_path, text, names)
    assert w.as_loaded(dataset) == [[(expected, w.corners(40, 32, 120, 96).ravel().tolist())]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("5 .5 .5 .1 .1", "class 5 has no name"),
        ("2 .5 .5 .1 .1", "class 2 has no name"),
        ("0 .5 .5 .1", "at least four numbers"),
        ("0 .5 .5 .1 nan", "expected a number"),
        ("0 .5 .5 .1 .1 45", "not a score"),
        (".5 .5 .1 .1 0", "starts with a class id"),
        ("0 80 60 20 20", "one unit"),
        ("0 .5 .5 .1 .1 #REF!", "#REF!"),
    ],
)
def test_ambiguous_lines_name_file_line_and_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line 3: .*{cause}"):
        yolo(tmp_path, f"0 .2 .2 .1 .1\n\n{line}\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("#DIV/0!,19,23,20,1,4,0,0", "#DIV/0!"),
        ("n/a,19,23,20,1,4,0,0", "n/a"),
        (",19,23,20,1,4,0,0", "empty cell"),
        ("10;19;;20;1;4;0;0", "empty cell"),
    ],
)
def test_a_spoiled_cell_neither_drops_the_row_nor_shifts_columns(tmp_path, line, cause):
    file = w.write("visdrone", tmp_path, SCENES)
    w.put(file, f"{line}\n{file.read_text()}")
    with pytest.raises(InputError, match=f"{file.name}, line 1.*{cause}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("columns", [6, 7])
def test_visdrone_without_its_last_columns(tmp_path, columns):
    file = w.write("visdrone", tmp_path, SCENES)
    w.put(file, w.lines((line.split(",")[:columns] for line in file.read_text().split()), ","))
    assert w.as_loaded(load_dataset(tmp_path)) == w.as_written(SCENES)


def test_one_class_however_it_is_typed(tmp_path):
    file = w.write("dota", tmp_path, SCENES)
    w.put(file, file.read_text().replace("car", "CAR", 1).replace("bus", "\x1b[32mbus\x1b[0m\0"))
    dataset = load_dataset(tmp_path)
    assert dataset.object_counts() == {"bus": 2, "car": 6}
    assert dataset.notes == ("Corrected the class name's case in 1 box (CAR).",)


def test_yaml_from_a_web_page_with_windows_paths(tmp_path):
    dataset = yolo(tmp_path, "0 .5 .5 .1 .1", "val:\xa0.\\Images\nnames:\xa0[car]")
    assert (dataset.samples[0].split, dataset.class_names, dataset.notes) == ("val", ("car",), ())


def test_our_outputs_among_the_images_are_not_data(tmp_path):
    w.write("geojson", tmp_path, SCENES)
    before = load_dataset(tmp_path)
    for _ in range(2):
        with claim_file(tmp_path / "patch.png", {}):
            w.put(tmp_path / "patch.png", w.texture(5))
    after = load_dataset(tmp_path)
    assert (after.fingerprint, after.notes) == (before.fingerprint, ())


def test_pixel_corners_are_not_taken_for_centers(tmp_path):
    with pytest.raises(InputError, match="left, top, right, bottom"):
        yolo(tmp_path, "0 60 50 80 70\n0 10 20 40 50")


def test_other_encodings_are_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt is not UTF-8"):
        yolo(tmp_path, "0 .5 .5 .1 .1".encode("utf-16"))


def test_nothing_is_dropped_uncounted(tmp_path):
    rows = ["0 .5 .5 .1 .1"] * 2 + [
        "0 1 .5 .5 .5",
        "0 .5 .5 0 .1",
        "0 .2 .2 .1 0",
        "0 1.5 .5 .1 .1",
    ]
    w.put(tmp_path / "images/empty.png", w.texture(1))
    w.put(tmp_path / "labels/empty.txt", "\n")
    w.put(tmp_path / "images/missing.png", w.texture(2))
    w.put(tmp_path / "labels/orphan.txt", rows[0])
    dataset = yolo(tmp_path, "\n".join(rows))
    assert (len(dataset), dataset.object_counts()["car"]) == (3, 2)
    assert dataset.samples[0].labels.corners[1, :, 0].max() == w.WIDTH
    assert set(dataset.notes) == {
        "Skipped 1 box listed twice (a.txt).",
        "Clipped 1 box at the image's edge (a.txt).",
        "Skipped 2 boxes with no area (a.txt).",
        "Skipped 1 box outside the image (a.txt).",
        "Read 1 empty label file as showing no objects (empty.txt).",
        "Took 1 image with a missing label file to show no objects (missing.png).",
        "Skipped 1 label file without an image (orphan.txt).",
    }


def test_fractions_where_pixels_are_usual(tmp_path):
    file = w.write("coco", tmp_path, SCENES)
    document = json.loads(file.read_text())
    for entry in document["annotations"]:
        entry["bbox"] = np.divide(entry["bbox"], [w.WIDTH, w.HEIGHT] * 2).tolist()
    file.write_text(json.dumps(document))
    assert w.as_loaded(load_dataset(tmp_path)) == w.as_written(SCENES)


def test_images_resized_after_labelling(tmp_path):
    w.write("voc", tmp_path, SCENES[:1])
    image = next(tmp_path.rglob("*.png"))
    w.put(image, SCENES[0].pixels[::2, ::2])
    corners = load_dataset(tmp_path).samples[0].labels.corners
    assert corners[0].tolist() == (SCENES[0].objects[0][1] / 2).tolist()
    w.put(image, SCENES[0].pixels[::2])
    with pytest.raises(InputError, match="160x128, but it is 160x64"):
        load_dataset(tmp_path)
