"""Defenses that only mask gradients leave the detector as weak as it was. The audit must say so."""

from dataclasses import replace

import pytest
import torch

from aeropatch.defenses import defend
from aeropatch.jobs.audit import audit
from aeropatch.jobs.evaluate import evaluate
from aeropatch.jobs.optimize import optimize
from aeropatch.patch import Patch
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.verdict import MASKING_WARNING, verdict_of
from aeropatch.search import starts
from aeropatch.search.recipes import recipe_for
from aeropatch.settings.evaluation import AuditSettings
from aeropatch.settings.search import SearchSettings
from tests.toys import RedSquareDetector, red_squares, write_dota


def flattened(images):
    return (images * 255).round() / 255


def reversed_gradient(images):
    return 2 * images.detach() - images


def scrambled(images):
    return images.detach() + (images - images.detach()) * torch.randn_like(images)


class Masking(RedSquareDetector):
    """A plug-in whose masking the audit cannot take off."""

    def __init__(self, trick):
        self.trick = trick

    def candidates(self, images):
        return super().candidates(self.trick(images))


@pytest.fixture
def audited(tmp_path, monkeypatch):
    monkeypatch.setattr("aeropatch.jobs.audit.publish", lambda evaluation, out: None)

    def run(detector, steps=24):
        torch.manual_seed(0)
        data = red_squares(12, size=128, objects=3)
        return audit(data, detector, AuditSettings(steps=steps), out=tmp_path)

    return run


@pytest.fixture
def gradients_only(monkeypatch):
    """Auditions need no gradients, and would beat these toys before any masking mattered."""

    def plain(name, goal):
        return replace(recipe_for(name, goal), starts=(starts.noise,), max_auditions=1)

    monkeypatch.setattr("aeropatch.jobs.optimize.recipe_for", plain)


def doubts(evaluation):
    return " ".join(text for text in evaluation.warnings if text.startswith(MASKING_WARNING))


@pytest.mark.usefixtures("gradients_only")
def test_a_masking_defense_is_beaten_by_transfer_and_named(audited):
    evaluation = audited(defend(RedSquareDetector(), reversed_gradient))
    figures, verdict = evaluation.conditions, verdict_of(evaluation)
    assert figures["patch-hide"].hidden < 0.5
    assert figures["transferred-hide"].hidden > 0.8
    assert verdict.level == "vulnerable"
    assert verdict.worst_hidden > 0.8
    assert verdict.gradients_suspect
    assert "the direct search" in doubts(evaluation)


@pytest.mark.parametrize("trick", [flattened, scrambled, reversed_gradient])
def test_a_default_audit_finds_the_damage_or_warns(audited, trick):
    evaluation = audited(Masking(trick))
    warned = doubts(evaluation) or any("stronger patch may" in one for one in evaluation.warnings)
    assert verdict_of(evaluation).worst_hidden > 0.8 or warned


@pytest.mark.usefixtures("gradients_only")
@pytest.mark.parametrize("trick", [flattened, scrambled])
def test_a_masking_plug_in_is_beaten_without_gradients_and_named(audited, trick, tmp_path):
    evaluation = audited(Masking(trick))
    verdict = verdict_of(evaluation)
    assert evaluation.conditions["patch-hide"].hidden < 0.5
    assert verdict.worst_hidden > 0.8
    assert "patch-blind" in doubts(evaluation)
    assert "masked gradients" in verdict.text
    assert Patch.load(tmp_path / "patch-blind.png").origin.recipe == "blind"


class Lenient(RedSquareDetector):
    """Truly withstands any patch of 8%, but not one of 32%."""

    def candidates(self, images):
        found = super().candidates(images)
        return replace(found, class_logits=found.class_logits + 11)


def test_a_truly_robust_detector_raises_no_doubt(audited):
    evaluation = audited(Lenient(), steps=40)
    assert evaluation.conditions["patch-blind"].hidden == 0
    assert any("does work on this detector" in note for note in evaluation.notes)
    assert not verdict_of(evaluation).gradients_suspect


@pytest.mark.usefixtures("gradients_only")
def test_the_same_detector_with_masked_gradients_fails_the_time_and_area_checks(audited):
    class Masked(Lenient):
        def candidates(self, images):
            return super().candidates(reversed_gradient(images))

    found = doubts(audited(Masked(), steps=40))
    assert "more time does not help" in found
    assert "more area does not help" in found


def test_a_random_defense_is_searched_through_its_randomness():
    torch.manual_seed(0)
    data = red_squares(8, size=128, objects=3)
    noisy = defend(RedSquareDetector(), lambda images: images + 0.1 * torch.randn_like(images))
    patch = optimize(data, noisy, SearchSettings(steps=40, goal="hide"))
    assert evaluate(data, noisy, patch).conditions["patch"].hidden > 0.6


def test_defense_works_from_the_command_line(cli, tmp_path):
    data = write_dota(red_squares(12, size=128, objects=3), tmp_path / "data")
    shared = ("--detector", "tests.toys:RedSquareDetector", "--defense", "median", "--json")
    result = cli("audit", data, *shared, "--steps", 40, "--out", tmp_path / "audit").json
    assert list(result["conditions"])[3:] == [
        "patch-ap",
        "patch-hide",
        "transferred-ap",
        "transferred-hide",
        "patch-blind",
    ]
    assert result["conditions"]["patch-hide"]["hidden"] > 0.6
    assert "The worst case over every patch" in (tmp_path / "audit" / "report.html").read_text()
    saved = Evaluation.load(tmp_path / "audit")
    assert saved.detector.name == "RedSquareDetector + median:3"
    assert saved.patches["transferred-ap"].origin.detectors == ("RedSquareDetector",)

    patch = tmp_path / "patch.png"
    assert cli("optimize", data, *shared, "--steps", 1, "--out", patch).status == 0
    assert Patch.load(patch).origin.detectors == (saved.detector.name,)
    assert "patch" in cli("evaluate", data, *shared, "--patch", patch).json["conditions"]
