import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.metrics.field import default_block_frames, ndr, osr
from aeropatch.metrics.field_comparison import Blocks, compare, difference
from aeropatch.metrics.field_results import Recording, Series


def blocks(objects, seed, lights=None, block_frames=1):
    """`objects` maps names to scores. `lights` is 0 for sun or 1 for shade, in each frame."""
    series = {
        name: Series(
            frames=list(range(len(scores))),
            scores=scores,
            ious=scores,
            attributes=lights or [0] * len(scores),
        )
        for name, scores in objects.items()
    }
    sets = [{"light": "sun"}, {"light": "shade"}] if lights else [{}]
    recording = Recording.model_construct(
        objects=series, attribute_sets=sets, block_frames=block_frames
    )
    return Blocks(recording, 0.5, seed)


def test_osr_and_ndr_worked_on_paper():
    clean, patched = [0.9, 0.8, 0.3, 0.8], [0.5, 0.1, 0.0, 0.2, 0.6]
    assert osr(clean, patched) == pytest.approx(0.28 / 0.7)
    assert ndr(clean, patched, 0.5) == pytest.approx((2 / 5) / (3 / 4))
    assert math.isnan(ndr(clean, patched, 0.95))


@given(*[st.lists(st.integers(1, 100), min_size=1, max_size=30)] * 2, st.integers(1, 9))
def test_blocks_never_change_the_figures(before, after, block_frames):
    before, after = np.array(before) / 100, np.array(after) / 100
    clean, patched = (blocks({"a": s}, 0, block_frames=block_frames) for s in (before, after))
    ratios = compare(clean, patched).objects[0].ratios
    assert ratios.osr == pytest.approx(osr(before, after))
    assert ratios.ndr == (pytest.approx(ndr(before, after, 0.5)) if before.max() >= 0.5 else None)


def test_an_object_that_is_missed_even_when_clean_stays_out_of_the_means():
    clean = blocks({"a": [0.8, 0.8], "b": [1, 1], "faint": [0.01, 0.01], "gone": [1, 1]}, 0)
    patched = blocks({"a": [0.7, 0.1], "b": [0.2, 0.2], "faint": [0.3, 0.3]}, 1)
    result = compare(clean, patched)
    assert (result.overall.osr, result.overall.ndr) == pytest.approx(((0.5 + 0.2) / 2, 0.25))
    assert [row.counted for row in result.objects] == [True, True, False]
    assert result.overall.osr_interval is None
    assert [dict(result.ndr_curve)[t] for t in (0.1, 0.7, 0.75)] == [1, 0.25, 0]


def test_shade_is_compared_with_shade():
    clean = blocks({"a": [1, 1, 0.5, 0.5]}, 0, lights=[0, 0, 1, 1])
    patched = blocks({"a": [0.4, 0.4, 0.2]}, 1, lights=[1, 1, 0])
    groups = {g.value: (g.ratios.osr, g.like_for_like) for g in compare(clean, patched).groups}
    assert groups == {"shade": (pytest.approx(0.8), True), "sun": (pytest.approx(0.2), True)}


def test_an_attribute_of_the_patched_footage_alone_is_compared_with_all_clean_frames():
    patched = blocks({"a": [0.6, 0.3]}, 1, lights=[1, 0])
    shade, _ = compare(blocks({"a": [1, 0.5]}, 0), patched).groups
    assert (shade.ratios.osr, shade.like_for_like) == (pytest.approx(0.8), False)


def test_the_difference_from_the_control():
    clean, patched, control = (blocks({"a": [s] * 9}, n) for n, s in enumerate((0.8, 0.2, 0.6)))
    gap = difference(clean, patched, control)
    assert (gap.osr, *gap.osr_interval, gap.ndr) == pytest.approx((-0.5, -0.5, -0.5, -1))


def test_block_intervals_cover_the_truth_where_frame_by_frame_ones_do_not():
    rng, frames = np.random.default_rng(0), 400

    def drifting(mean):
        return mean + 0.03 * np.convolve(rng.normal(size=frames + 9), np.ones(10), "valid") / 3

    def coverage(block_frames):
        covered = []
        for _ in range(40):
            takes = (
                blocks({"a": drifting(mean)}, seed, block_frames=block_frames)
                for seed, mean in enumerate((0.8, 0.4))
            )
            low, high = compare(*takes).overall.osr_interval
            covered.append(low <= 0.5 <= high)
        return np.mean(covered)

    assert coverage(default_block_frames(frames, fps=30)) >= 0.82
    assert coverage(1) <= 0.65


def test_default_blocks():
    cases = [(300, 30), (10_000, 30), (60, 30), (3, 30), (27, None), (6, None)]
    assert [default_block_frames(*case) for case in cases] == [30, 100, 12, 1, 3, 1]
