import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from aeropatch.data.tracks import fit_tracks, load_tracks, open_footage
from aeropatch.data.video import Video
from aeropatch.errors import InputError
from tests.field.filming import box, cvat, mot


def fitted(tracks, footage=None, label="car", include_occluded=False):
    footage = footage or Video(tracks.with_name("take.mp4"), 20, 10, (96, 64))
    loaded = load_tracks(tracks, footage.frame_count)
    return fit_tracks(loaded, footage, label, "name", include_occluded)


def photos(folder, *names):
    folder.mkdir()
    for name in names:
        Image.new("RGB", (96, 64)).save(folder / name)
    return open_footage(folder)


def test_keyframes_interpolate_until_outside_and_hold_to_the_end(tmp_path):
    shapes = [
        box(2, left=10, attributes={"light": "sun"}),
        box(4, left=20, occluded=1),
        box(6, left=40, outside=1),
        box(9, left=50, attributes={"light": "shade"}),
    ]
    path = cvat(tmp_path / "t.xml", shapes[::-1], meta="<stop_frame>10</stop_frame>")
    (track,) = load_tracks(path).tracks
    assert track.frames.tolist() == [2, 3, 4, 5, 9, 10]
    assert (track.boxes[:, 0] - 8).tolist() == [10, 15, 20, 30, 50, 50]
    assert track.occluded.tolist() == [False, False, True, True, False, False]
    assert [dict(pairs)["light"] for pairs in track.attributes] == ["sun"] * 4 + ["shade"] * 2
    assert fitted(path).frames.tolist() == [2, 3, 9, 10]
    assert len(fitted(path, include_occluded=True).frames) == 6


def test_a_frame_step_is_kept_and_deleted_frames_are_not_filled(tmp_path):
    stepped = [box(0), box(9, outside=1)]
    written_out = [box(0, keyframe=1), box(3, keyframe=0), box(9, keyframe=0)]
    meta = "<frame_filter>step=3</frame_filter><stop_frame>18</stop_frame>"
    tracks = load_tracks(cvat(tmp_path / "t.xml", stepped, written_out, meta=meta)).tracks
    assert [track.frames.tolist() for track in tracks] == [[0, 3, 6], [0, 3, 9]]


@given(st.integers(0, 359), st.integers(-170, 170))
def test_rotation_takes_the_short_way(tmp_path_factory, start, turn):
    shapes = [box(0, rotation=start), box(2, rotation=(start + turn) % 360)]
    path = cvat(tmp_path_factory.getbasetemp() / "turning.xml", shapes)
    *_, width, height, angle = load_tracks(path).tracks[0].boxes[1]
    assert np.exp(1j * angle) == pytest.approx(np.exp(1j * np.radians(start + turn / 2)))
    assert (width, height) == pytest.approx((16, 16))


def test_polygons_count_by_their_envelope_and_points_are_skipped(tmp_path):
    polygon, points = (
        '<polygon frame="19" points="1,2;9,4;5,8"/>',
        '<points frame="0" points="1,2"/>',
    )
    found = fitted(cvat(tmp_path / "t.xml", [polygon], [points]))
    assert found.corners.tolist() == [[[1, 2], [9, 2], [9, 8], [1, 8]]]
    assert "1 non-box shape" in found.notes[0]


def test_mot_and_cvat_agree(tmp_path):
    from_mot = fitted(mot(tmp_path / "gt.txt", 20, lanes=[8]), label="object")
    assert from_mot.fingerprint == fitted(cvat(tmp_path / "t.xml", [box(0), box(19)])).fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "1,7,4.5,8,16,16\n3,7,6,8,16,16",
        "\ufeffframe,id,x,y,w,h\r\n3, 7, 6, 8, 16, 16\r\n1, 7, 4.5, 8, 16, 16\r\n\r\n",
        "1.0 7 4.5 8 16 16 0.9 3.2 0.1 0\n3.0 7 6 8 16 16 0.8 4.5 0.2 0",
        "1;7;4,5;8;16;16;1;1;1\n2;7;5;8;16;16;0;1;1\n3;7;6;8;16;16;1;1;0,9\n4;7;6;8;16;16;1;1;0",
    ],
)
def test_mot_reads_the_same_however_it_is_written(tmp_path, text):
    (tmp_path / "gt.txt").write_bytes(text.encode())
    found = fitted(tmp_path / "gt.txt", label="object")
    assert (found.names, found.frames.tolist()) == (("track 7",), [0, 2])
    assert found.corners[:, 0].tolist() == [[4.5, 8], [6, 8]]


def test_zip_exports_are_read_with_their_labels_and_sizes(tmp_path):
    with zipfile.ZipFile(tmp_path / "mot.zip", "w") as archive:
        archive.writestr("gt/gt.txt", "1,1,4,8,16,16,1,2,1")
        archive.writestr("gt/labels.txt", "tree\ncar")
        archive.writestr("seqinfo.ini", "[Sequence]\nimWidth=96\nimHeight=64\nseqLength=20")
    with zipfile.ZipFile(tmp_path / "cvat.zip", "w") as archive:
        archive.write(cvat(tmp_path / "t.xml", [box(19)]), "task/annotations.xml")
    tracks = load_tracks(tmp_path / "mot.zip")
    assert (tracks.tracks[0].label, tracks.size, tracks.last_frame) == ("car", (96, 64), 19)
    assert fitted(tmp_path / "cvat.zip").frames.tolist() == [19]


def test_tracks_with_one_name_are_one_object(tmp_path):
    early = [box(0, attributes={"name": "blue"}), box(2, outside=1)]
    found = fitted(cvat(tmp_path / "t.xml", early, [box(19, attributes={"name": "blue"})]))
    assert (found.names, found.frames.tolist()) == (("blue",), [0, 1, 19])


def test_a_box_over_the_edge_is_cut_to_the_frame(tmp_path):
    assert fitted(cvat(tmp_path / "t.xml", [box(19, left=90)])).corners[..., 0].max() == 96


def test_photographs_are_found_by_name_or_counted_in_natural_order(tmp_path):
    folder = photos(tmp_path / "photos", "p10.png", "p2.JPG", "p1.png", "._p1.png")
    assert [photo.name for photo in folder.photos] == ["p1.png", "p2.JPG", "p10.png"]
    image = f'<image id="0" name="day\\p10.png">{box(left=3, label="car")}</image>'
    (tmp_path / "t.xml").write_text(f"<annotations>{image}</annotations>")
    assert fitted(tmp_path / "t.xml", folder).frames.tolist() == [2]
    with pytest.raises(InputError, match=r"t\.xml does not fit .*others.*p10\.png"):
        fitted(tmp_path / "t.xml", photos(tmp_path / "others", "p1.png"))


def test_frames_extracted_with_numbers_from_one_are_not_shifted(tmp_path):
    folder = photos(tmp_path / "photos", "frame_000001.png", "frame_000002.png")
    tracks = cvat(tmp_path / "t.xml", [box(0), box(1)], meta="<start_frame>0</start_frame>")
    assert fitted(tracks, folder).frames.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("shapes", "meta", "cause"),
    [
        ([box(0), box(20)], "", "21 frames.*has 20"),
        ([box(0), box(3, outside=1)], "<stop_frame>99</stop_frame>", "100 frames"),
        (
            [box(0)],
            "<original_size><width>64</width><height>96</height></original_size>",
            "sideways",
        ),
        ([box(0, left=500)], "", "outside its 96x64"),
    ],
)
def test_tracks_that_do_not_fit_name_both_files(tmp_path, shapes, meta, cause):
    with pytest.raises(InputError, match=rf"t\.xml does not fit .*take\.mp4.*{cause}"):
        fitted(cvat(tmp_path / "t.xml", shapes, meta=meta))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.txt", "0,1,4,8,16,16", "counts frames from 1"),
        ("t.txt", "1,1,4,8", "line 1"),
        ("t.txt", "1,1,4,8,nan,16", "line 1"),
        ("t.txt", "1,-1,4,8,16,16\n1,-1,40,8,16,16", "own track id"),
        ("t.txt", "1,1,4,8,16,16,1,1,0", "--include-occluded"),
        ("t.xml", "<annotation/>", "not CVAT"),
        ("t.xml", f"<annotations><track>{box(1)}{box(1)}</track></annotations>", "two shapes"),
        ("t.xml", f"<annotations><track>{box(0)}{box(10**8)}</track></annotations>", "5,000,000"),
        ("t.zip", "hello", "Cannot unpack"),
    ],
)
def test_bad_tracks_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        fitted(tmp_path / name, label="object")


def test_real_cvat_exports_load(shared):
    folder = shared / "data/formats/cvat"
    frames = open_footage(folder / "for_video/images")
    found = fitted(folder / "for_video", frames, "II", include_occluded=True)
    assert (found.frames.tolist(), found.corners[0, [0, 2]].tolist()) == ([0], [[3, 4], [10, 5]])

    task = folder / "for_images/export_task"
    found = fitted(task / "train.xml", open_footage(task), "label1", include_occluded=True)
    assert found.corners[0, [0, 2]].tolist() == [[0, 2], [4, 4]]
    assert dict(found.attribute_sets[0])["a2"] == "v3"

    video = open_footage(folder / "test.mp4")
    assert len(list(video.read(range(video.frame_count)))) == 30
    with pytest.raises(InputError, match=r"annotations\.xml does not fit .*test\.mp4.*25x20"):
        fitted(folder / "for_video/annotations.xml", video, "II")
