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
        default_parameter=Parameter(negative=(), show_default=_shown_default),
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
        from aeropatch.cli.messages import message_of

        sys.stderr.write(f"error: {message_of(error)}\n")
        return BAD_INPUT
    except KeyboardInterrupt:
        sys.stderr.write("Interrupted. The same command resumes.\n")
        return INTERRUPTED


def _shown_default(value: object) -> str | None:
    """As it would be typed. Switches and empty lists show none."""
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or None
    return None if value is None or value is False else str(value)


class _StandardError(logging.Handler):
    """Looks the stream up each time, so that lines pass above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


def _show_log(level: int) -> None:
    log = logging.getLogger("aeropatch")
    log.handlers = [_StandardError()]
    log.setLevel(level)
