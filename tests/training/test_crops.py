import weakref

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from aeropatch.boxes import Boxes
from aeropatch.sample import ArrayImage, Labels, Region, Sample
from aeropatch.training.crops import CropBatches, fitting_crop_px
from aeropatch.training.pool import ImagePool


def native(width, height):
    return 1.0, 1.0


def white_box_on_black(width, height, box):
    pixels = np.zeros((height, width, 3), dtype=np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    labels = Labels.from_boxes(Boxes.from_xyxy(torch.tensor(box).float(), torch.tensor([0])))
    return Sample("one", ArrayImage(pixels), labels, scene="one")


@settings(max_examples=25)
@given(
    width=st.integers(60, 400),
    height=st.integers(45, 400),
    scale=st.tuples(st.floats(0.5, 2), st.floats(0.5, 2)),
    step=st.integers(0, 99),
)
def test_labels_outline_the_pixels_of_their_objects(width, height, scale, step):
    sample = white_box_on_black(width, height, (width - 50, 12, width - 10, 36))
    images, truth = CropBatches([sample], lambda *_: scale, crops=4, crop_px=96)(step)
    white = images[0].amin(0) > 0.66
    near, deep = torch.zeros_like(white), torch.zeros_like(white)
    for left, top, right, bottom in truth[0].xyxy.round().long().tolist():
        near[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2] = True
        deep[top + 3 : max(bottom - 3, 0), left + 3 : max(right - 3, 0)] = True
    assert not (white & ~near).any()
    assert white[deep].all()


def test_most_crops_hold_an_object_however_large_the_image():
    batches = CropBatches([white_box_on_black(2000, 2000, (900, 900, 930, 930))], native, crops=200)
    objects = sum(int((~boxes.ignored).sum()) for boxes in batches(0).truth)
    assert 110 < objects < 170


def test_an_object_that_is_mostly_cut_off_is_ignored():
    sample = white_box_on_black(400, 400, (50, 50, 350, 350))
    truth = CropBatches([sample], native, crop_px=64)(0).truth
    assert all(len(boxes) and boxes.ignored.all() for boxes in truth)


def test_a_batch_depends_only_on_seed_step_and_rank(monkeypatch):
    sample = white_box_on_black(200, 200, (80, 80, 110, 100))
    used, fresh = CropBatches([sample], native), CropBatches([sample], native)
    assert not torch.equal(used(0).images, used(1).images)
    assert torch.equal(used(2).images, fresh(2).images)
    alone = used(2).images
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert not torch.equal(used(2).images, alone)


def test_cutting_ahead_for_a_gpu_gives_the_same_batches_in_any_order():
    sample = white_box_on_black(200, 200, (80, 80, 110, 100))
    plain, ahead = CropBatches([sample], native), CropBatches([sample], native)
    ahead.looks_ahead = True
    for step in (0, 1, 2, 7, 7, 8, 1):
        expected, batch = plain(step), ahead(step)
        assert torch.equal(batch.images, expected.images)
        assert torch.equal(batch.truth[-1].corners, expected.truth[-1].corners)


def test_crops_follow_the_size_at_which_the_detector_sees_objects():
    sample = white_box_on_black(600, 600, (100, 100, 300, 200))
    assert fitting_crop_px([sample], native) == 320
    assert fitting_crop_px([sample], lambda *_: (0.5, 0.5)) == 160


def test_a_dataset_beyond_the_cache_is_covered_with_bounded_memory_and_few_decodings():
    decoded, pixels = [], np.random.default_rng(0).integers(0, 255, (1000, 1000, 3), np.uint8)

    class Watched(ArrayImage):
        def read(self, region=None):
            view = super().read(region).copy()
            decoded.append(weakref.ref(view))
            return view

    labels = white_box_on_black(10, 10, (1, 1, 5, 5)).labels
    samples = [Sample(str(number), Watched(pixels), labels, "") for number in range(40)]
    pool, seen = ImagePool(samples, seed=0, capacity_bytes=10 * pixels.nbytes), set()
    for step in range(40):
        for sample in pool.draw(16, 16 * step, np.random.default_rng(step)):
            assert np.array_equal(pool.read(sample, Region(2, 3, 4, 5)), pixels[3:8, 2:6])
            seen.add(sample)
        assert sum(view() is not None for view in decoded) <= 10
    assert len(seen) == 40
    assert len(decoded) < 60
