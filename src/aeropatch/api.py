"""The Python API. Import these names from `aeropatch` itself."""

from aeropatch.boxes import Boxes
from aeropatch.data import Dataset, load_dataset
from aeropatch.detectors import Candidates, Detector, WhiteBox, load_detector
from aeropatch.errors import InputError
from aeropatch.jobs.audit import audit
from aeropatch.jobs.demo import demo
from aeropatch.jobs.detect import detect
from aeropatch.jobs.evaluate import evaluate
from aeropatch.jobs.optimize import optimize
from aeropatch.jobs.report import report
from aeropatch.patch import Patch
from aeropatch.progress import visible as show_progress
from aeropatch.results.evaluation import Evaluation
from aeropatch.results.verdict import Verdict, verdict_of
from aeropatch.settings.evaluation import (
    AuditSettings,
    DemoSettings,
    DetectSettings,
    EvaluationSettings,
)
from aeropatch.settings.search import SearchSettings
from aeropatch.threat import Capture, Piece, Threat, Variation, load_threat

__all__ = [
    "AuditSettings",
    "Boxes",
    "Candidates",
    "Capture",
    "Dataset",
    "DemoSettings",
    "DetectSettings",
    "Detector",
    "Evaluation",
    "EvaluationSettings",
    "InputError",
    "Patch",
    "Piece",
    "SearchSettings",
    "Threat",
    "Variation",
    "Verdict",
    "WhiteBox",
    "audit",
    "demo",
    "detect",
    "evaluate",
    "load_dataset",
    "load_detector",
    "load_threat",
    "optimize",
    "report",
    "show_progress",
    "verdict_of",
]
