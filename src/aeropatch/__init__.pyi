from .boxes import Boxes
from .data import Dataset, load_dataset
from .defenses import defend
from .detectors import Candidates, Detector, WhiteBox, load_detector
from .errors import InputError
from .jobs.alarm import alarm
from .jobs.audit import audit
from .jobs.check import check
from .jobs.check.findings import Check
from .jobs.demo import demo
from .jobs.detect import detect
from .jobs.evaluate import evaluate
from .jobs.export import export
from .jobs.field import field
from .jobs.harden import harden
from .jobs.optimize import optimize
from .jobs.printing import measure_palette, print_chart, print_patch
from .jobs.report import report
from .jobs.study import forecast_study, study
from .jobs.train import train
from .jobs.train_mask import train_mask
from .metrics.field_results import FieldResults
from .patch import Patch
from .progress import show_progress
from .results.alarm import AlarmReport
from .results.evaluation import Evaluation
from .results.hardening import Hardening
from .results.study import Study
from .results.verdict import Verdict, verdict_of
from .settings.check import CheckSettings
from .settings.defenses import AlarmSettings, MaskSettings
from .settings.evaluation import AuditSettings, DemoSettings, DetectSettings, EvaluationSettings
from .settings.export import ExportSettings
from .settings.field import FieldSettings
from .settings.hardening import HardenSettings
from .settings.printing import PrintSettings
from .settings.search import SearchSettings
from .settings.study import StudySettings, load_study
from .settings.training import TrainingSettings
from .threat import Capture, Piece, Threat, Variation, load_threat

__all__ = [
    "AlarmReport",
    "AlarmSettings",
    "AuditSettings",
    "Boxes",
    "Candidates",
    "Capture",
    "Check",
    "CheckSettings",
    "Dataset",
    "DemoSettings",
    "DetectSettings",
    "Detector",
    "Evaluation",
    "EvaluationSettings",
    "ExportSettings",
    "FieldResults",
    "FieldSettings",
    "HardenSettings",
    "Hardening",
    "InputError",
    "MaskSettings",
    "Patch",
    "Piece",
    "PrintSettings",
    "SearchSettings",
    "Study",
    "StudySettings",
    "Threat",
    "TrainingSettings",
    "Variation",
    "Verdict",
    "WhiteBox",
    "alarm",
    "audit",
    "check",
    "defend",
    "demo",
    "detect",
    "evaluate",
    "export",
    "field",
    "forecast_study",
    "harden",
    "load_dataset",
    "load_detector",
    "load_study",
    "load_threat",
    "measure_palette",
    "optimize",
    "print_chart",
    "print_patch",
    "report",
    "show_progress",
    "study",
    "train",
    "train_mask",
    "verdict_of",
]
