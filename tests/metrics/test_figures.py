import json

import pytest

from aeropatch.metrics.figures import Scoreboard
from aeropatch.metrics.outcomes import judge
from aeropatch.sample import Labels
from tests.toys import boxes_of

OBJECTS = [[x, 0, x + 20, 20] for x in range(0, 200, 40)]
LABELS = Labels.from_boxes(boxes_of(OBJECTS))
CLEAN = judge(boxes_of(OBJECTS, [0.8, 0.8, 0.8, 0.8, 0.3]), LABELS, 0, None)
# In order: weakened, shrunk to a wrong box, turned into class 1, faded. The fifth was never found.
PATCHED = judge(
    boxes_of(
        [OBJECTS[0], [47, 7, 53, 13], OBJECTS[2], OBJECTS[3]], [0.6, 0.9, 0.9, 0.2], [0, 0, 1, 0]
    ),
    LABELS,
    0,
    CLEAN,
)


def board(outcomes, scenes, patched=(True,) * 5):
    return Scoreboard(outcomes, [CLEAN] * len(outcomes), scenes, [patched] * len(outcomes))


def test_figures_of_a_case_worked_on_paper():
    figures = board([PATCHED], ["a"], patched=(False, True, True, True, True)).figures
    assert figures.model_dump() == pytest.approx(
        {
            "ap50": 41 / 101 * 2 / 3,
            "ap50_vs_clean": 51 / 101 * 2 / 3,
            "recall": 1 / 5,
            "precision": 1 / 2,
            "false_alarms_per_image": 1,
            "hidden": 2 / 4,
            "mislocated": 1 / 4,
            "misclassified": 1 / 4,
            "aorr": (0.25 + 1 + 1 + 0.75) / 4,
            "hidden_of_patched": 2 / 3,
            "aorr_of_patched": 2.75 / 3,
        }
    )


@pytest.mark.parametrize(
    ("patch", "standard", "weather"),
    [
        ("patch_gc", 71.18, 61.51),
        ("patch_gcw", 60.21, 55.76),
        ("random", 28.96, 30.27),
        ("patch_off", 81.41, 70.64),
        ("random_off", 22.05, 29.10),
    ],
)
def test_aorr_of_the_scores_that_du_et_al_published(shared, patch, standard, weather):
    def outcome(name):
        entries = json.loads((shared / f"data/du-scores/sidestreet_{name}.json").read_text())
        scores = [entry["obj_score"] for entry in entries]
        return CLEAN.replace(score=scores, centered_score=scores, other_class_score=scores)

    for regime, expected in (("clean", standard), ("weather", weather)):
        clean, patched = outcome(regime), outcome(f"{regime}_{patch}")
        scored = Scoreboard([patched], [clean], ["street"], [[True] * len(clean.score)])
        assert round(100 * scored.figures.aorr, 2) == expected


def test_clean_is_perfect_against_itself():
    figures = board([CLEAN], ["a"]).figures
    assert (figures.ap50_vs_clean, figures.hidden, figures.aorr) == (1, 0, 0)


def test_intervals_resample_scenes_not_images():
    outcomes = [PATCHED] * 50 + [CLEAN] * 50
    low, high = board(outcomes, list(map(str, range(100)))).interval("hidden")
    # A binomial share of 100 has a standard error of 0.05, and each patched image hides half.
    assert (low, high) == pytest.approx((0.25 - 0.049, 0.25 + 0.049), abs=0.011)
    assert board(outcomes, ["a"] * 50 + ["b"] * 50).interval("hidden") == (0, 0.5)
    assert board(outcomes, ["a"] * 100).interval("hidden") is None


def test_paired_differences_cancel_what_scenes_share():
    one, other = (board([PATCHED, CLEAN] * 5, list("abcdefghij")) for _ in range(2))
    assert one.interval("ap50", minus=other) == (0, 0)
