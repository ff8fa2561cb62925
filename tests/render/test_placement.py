import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.boxes import Boxes
from aeropatch.errors import InputError
from aeropatch.render.conditions import stage
from aeropatch.render.placement import draw, find_sites, place
from aeropatch.threat import ALL_WEATHER, THREATS, Capture
from tests.toys import boxes_of, sample_of


def placed(sample, threat):
    threat = THREATS.get(threat, threat)
    return place(find_sites(sample, 0, threat), threat)


def car(angle, **fields):
    boxes = Boxes.from_rotated(torch.tensor([[60, 60, 45, 18, angle]]), torch.zeros(1))
    return sample_of(boxes, **fields)


def test_on_and_beside_follow_the_papers_formulas():
    sample = sample_of(boxes_of([[10, 60, 90, 110]]))
    on, beside = placed(sample, "on"), placed(sample, "beside")
    np.testing.assert_allclose(on.centers, [[50, 85]])
    np.testing.assert_allclose(on.sizes, math.sqrt(0.08 * 80 * 50), rtol=1e-6)
    np.testing.assert_allclose(beside.centers, [[50, 85 - 50 / 1.25]])
    np.testing.assert_allclose(beside.sizes, math.sqrt(0.32 * 80 * 50), rtol=1e-6)


@given(st.floats(-4, 4), st.integers(0, 3), st.booleans())
def test_a_roof_piece_follows_the_heading_whatever_the_corner_order(angle, first, backwards):
    sample = car(angle, gsd_m=0.1)
    corners = np.roll(sample.labels.corners, first, axis=1)[:, :: -1 if backwards else 1]
    roof = placed(replace(sample, labels=replace(sample.labels, corners=corners)), "roof")
    assert math.sin(roof.angles[0] - angle) == pytest.approx(0, abs=1e-4)
    np.testing.assert_allclose(roof.sizes, [[11.89, 8.41]])


def test_an_upright_box_heads_along_its_long_side():
    sample = sample_of(boxes_of([[0, 0, 18, 45], [50, 50, 95, 68]]), gsd_m=0.1)
    np.testing.assert_allclose(placed(sample, "roof").angles, [math.pi / 2, 0], atol=1e-9)


def test_scale_comes_from_an_object_length_or_is_asked_for():
    stated = THREATS["roof"].replace(object_length_m=4.5)
    np.testing.assert_allclose(placed(car(0.3), stated).sizes, [[11.89, 8.41]], rtol=1e-5)
    with pytest.raises(InputError, match="--gsd"):
        placed(car(0.3), "roof")


@given(st.floats(-4, 4), st.integers(0, 999))
def test_strips_stay_off_their_own_car(angle, seed):
    sample, threat = car(angle, gsd_m=0.1), THREATS["around"]
    strips = draw(find_sites(sample, 0, threat), threat, np.random.default_rng(seed))
    covered = shapely.intersection(
        shapely.polygons(strips.corners), shapely.Polygon(sample.labels.corners[0])
    )
    assert len(strips) == 3
    assert shapely.area(covered).sum() < 0.01 * 45 * 18


def test_around_skips_cars_with_a_neighbor_of_any_class():
    rows = [[0, 10, 45, 28], [0, 32, 45, 50], [60, 90, 105, 108]]
    sample = sample_of(boxes_of(rows, None, [0, 1, 0]), gsd_m=0.1)
    assert find_sites(sample, 0, THREATS["around"]).centers.tolist() == [[82.5, 99]]


def test_draws_fill_the_reference_ranges():
    sites = find_sites(sample_of(boxes_of([[0, 0, 50, 50]] * 3000)), 0, THREATS["on"])
    drawn = draw(sites, THREATS["on"], np.random.default_rng(0))
    ranges = [
        (np.degrees(drawn.angles), -20, 20),
        (drawn.contrasts, 0.8, 1.2),
        (drawn.brightnesses, -0.1, 0.1),
    ]
    for values, low, high in ranges:
        assert (values.min(), values.max()) == pytest.approx((low, high), rel=0.01)


def test_weather_and_capture_do_not_change_the_placements():
    plain = THREATS["on"]
    sites = find_sites(car(0), 0, plain)
    rough = plain.replace(weather=ALL_WEATHER, capture=Capture(placement_error=(0, 0)))
    one, other = (stage(sites, threat, np.random.default_rng(3)) for threat in (plain, rough))
    np.testing.assert_array_equal(one.placements.corners, other.placements.corners)
