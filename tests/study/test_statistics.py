"""Conclusions drawn from made-up cells, whose right answers are worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aeropatch.metrics.figures import Figures
from aeropatch.reporting.study.sizes import sweep_tables
from aeropatch.reporting.study.table import averaged
from aeropatch.results.study import METRICS, Cell, Measurement, StudiedDetector, Study
from aeropatch.results.study_claims import claims_of
from aeropatch.results.study_comparisons import worst_cases
from aeropatch.threat import THREATS

SCENES = np.linspace(-0.1, 0.1, 201)
"""What every cell's resamples share: wide alone, and nothing once paired."""


def cell(source, victim, ap50, noise=0.0, **axes):
    resamples = ap50 + SCENES + noise * SCENES[::-1]
    figures = Figures(**dict.fromkeys(Figures.model_fields, ap50))
    measurement = Measurement(
        figures=figures, resamples=dict.fromkeys(METRICS, resamples), precisions={}
    )
    baseline = source in ("clean", "grey", "noise")
    own = (
        {"recipe": source}
        if baseline
        else {"recipe": "ap-pa", "members": (source,), "resolution": 50, "seed": 0}
    )
    return Cell(
        **{"threat": "on"} | own | axes, source=source, victim=victim, measurement=measurement
    )


def study_of(*cells, metric="ap50"):
    families = {"a": "yolo", "b": "yolo", "c": "ssd"}
    detectors = {
        name: StudiedDetector.model_construct(family=kind) for name, kind in families.items()
    }
    return Study.model_construct(cells=cells, metric=metric, detectors=detectors, threats=THREATS)


def judged(name, *cells, metric="ap50"):
    study = study_of(*cells, metric=metric)
    claim = next(claim for claim in claims_of(study) if claim.name == name)
    overall = claim.evidence(study)[0]
    return round(overall.difference.value, 4), claim.rule.ruling(overall)


@pytest.mark.parametrize(
    ("thys", "noise", "metric", "ruling"),
    [
        (0.53, 0, "ap50", "holds"),
        (0.51, 0, "ap50", "barely holds"),
        (0.47, 0, "ap50", "does not hold"),
        (0.53, 1, "ap50", "unclear"),
        (0.53, 0, "hidden", "does not hold"),
    ],
)
def test_a_difference_is_paired_and_read_in_the_metrics_direction(thys, noise, metric, ruling):
    unmatched = cell("b", "a", 0.0)
    cells = cell("a", "a", 0.5), cell("a", "a", thys, noise, recipe="thys"), unmatched
    assert judged("loss", *cells, metric=metric) == (round(0.5 - thys, 4), ruling)


@pytest.mark.parametrize(
    ("other", "rivals", "alike"),
    [
        (0.53, "holds", "holds"),
        (0.6, "does not hold", "does not hold"),
        (0.3, "holds", "does not hold"),
    ],
)
def test_rivalling_is_one_sided_and_mattering_little_is_not(other, rivals, alike):
    assert (
        judged("placement", cell("a", "a", 0.5), cell("a", "a", other, threat="beside"))[1]
        == rivals
    )
    assert (
        judged("resolution", cell("a", "a", 0.5), cell("a", "a", other, resolution=150))[1] == alike
    )


def test_transfer_claims_leave_out_the_victims_own_patch():
    singles = cell("a", "a", 0.1), cell("b", "a", 0.6), cell("c", "a", 0.8), cell("a", "c", 0.2)
    assert judged("similarity", *singles) == (-0.2, "holds")
    ensemble = cell("all but a", "a", 0.65, members=("b", "c"))
    assert judged("ensemble", *singles, ensemble) == (-0.05, "holds")


def test_a_gain_is_over_the_stronger_control():
    patch = cell("a", "a", 0.5)
    study = study_of(patch, cell("grey", "a", 0.7), cell("noise", "a", 0.9), cell("grey", "b", 0.1))
    assert study.gain(patch, "ap50").interval == pytest.approx((0.2, 0.2))
    assert study.gain(patch, "hidden").value == pytest.approx(-0.4)


def test_the_worst_case_takes_in_controls_but_not_larger_patches():
    cells = (
        cell("a", "a", 0.5),
        cell("b", "a", 0.4, resolution=150),
        cell("a", "a", 0.1, area_factor=2),
    )
    study = study_of(*cells, cell("a", "b", 0.9), cell("grey", "b", 0.8))
    assert [worst.source for worst in worst_cases(study, "ap50", "victim")] == ["b", "grey"]


def test_seeds_give_a_mean_and_a_spread():
    entry = averaged(
        [cell("a", "a", ap50, seed=n) for n, ap50 in enumerate([0.4, 0.5, 0.6])], "ap50"
    )
    assert (entry.text, entry.detail) == ("0.500 ± 0.100", "0.405 to 0.595")


def test_a_sweep_names_the_smallest_patch_that_beats_its_controls():
    sizes = {0.25: 0.79, 0.5: 0.7, 1: 0.4}
    cells = [
        cell(s, "a", v, area_factor=f)
        for f, ap50 in sizes.items()
        for s, v in (("a", ap50), ("clean", 0.9), ("grey", 0.8), ("noise", 0.9))
    ]
    (table,) = sweep_tables(study_of(*cells))
    assert table.note.endswith("controls: 4% of the box.")


@given(st.lists(st.floats(-1.5, 1)))
def test_resamples_survive_saving_to_four_decimals(values):
    saved = cell("a", "a", 0).measurement.replace(resamples={"aorr": values})
    loaded = Measurement.model_validate_json(saved.model_dump_json()).resamples["aorr"]
    assert loaded.tolist() == saved.resamples["aorr"].tolist() == pytest.approx(values, abs=5.1e-5)
