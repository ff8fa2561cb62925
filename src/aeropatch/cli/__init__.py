"""The command line: parse, call, print. A command's module is imported only when it runs."""

import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from aeropatch import progress
from aeropatch.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130
COMMANDS = {
    "demo": "Audit the built-in detector on generated scenes. Downloads nothing.",
    "audit": "Find the worst patches for a detector, measure them and give a verdict.",
    "check": "Count a dataset and find what would spoil an audit.",
    "detect": "Save a detector's detections as COCO results.",
    "optimize": "Search for one patch.",
    "evaluate": "Measure a patch beside clean, grey and noise.",
    "report": "Rebuild report.html from saved results.",
    "study": "Run a benchmark of detectors, threats and recipes.",
    "train": "Fit a detector to a dataset.",
    "harden": "Fine-tune a detector against patches, then audit it.",
    "train-mask": "Train the model that the mask defense and the patch alarm use.",
    "alarm": "Flag where images seem to hold a patch.",
    "export": "Save a model as ONNX or in the format it came from.",
    "print": "Make a true-scale PDF of a patch.",
    "field": "Compare clean and patched footage.",
}


def build_app() -> App:
    app = App(
        name="aeropatch",
        help="Test aerial object detectors against printable adversarial patches.",
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
        result_action="return_value",
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        module = name.replace("-", "_")
        app.command(f"aeropatch.cli.{module}:command", name=name, help=summary, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        command, bound, _ = build_app().parse_args(
            arguments, exit_on_error=False, print_error=False
        )
        if not command.__module__.startswith(__name__):
            return command(*bound.args, **bound.kwargs) or 0
        with progress.show_progress() as console:
            _show_log(logging.ERROR if console.quiet else logging.INFO)
            return command(*bound.args, **bound.kwargs) or 0
    except (InputError, CycloptsError, OSError) as error:
        sys.stderr.write(f"error: {_message(error)}\n")
        return BAD_INPUT
    except KeyboardInterrupt:
        sys.stderr.write("Interrupted. The same command resumes.\n")
        return INTERRUPTED


def _message(error: Exception) -> str:
    from pydantic import ValidationError

    from aeropatch.schema import explain

    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}. Fix that, then run the same command again."
    cause = error.__cause__ or error.__context__
    if isinstance(error, CycloptsError) and isinstance(cause, ValidationError):
        return explain(cause)
    return str(error)


class _StandardError(logging.Handler):
    """Looks the stream up each time, so that lines pass above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


def _show_log(level: int) -> None:
    log = logging.getLogger("aeropatch")
    log.handlers = [_StandardError()]
    log.setLevel(level)
