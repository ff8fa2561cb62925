"""The one line that tells a user what was wrong."""

from collections import defaultdict

from cyclopts import CycloptsError
from pydantic import ValidationError


def message_of(error: Exception) -> str:
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}. Fix that, then run the same command again."
    cause = error.__cause__ or error.__context__
    if isinstance(error, CycloptsError) and isinstance(cause, ValidationError):
        return _refused_options(cause)
    return str(error)


def _refused_options(error: ValidationError) -> str:
    """Names each option as it was typed. One with several forms has a finding for each."""
    causes: dict[str, list[str]] = defaultdict(list)
    for finding in error.errors():
        option = f"--{finding['loc'][0]}: ".replace("_", "-") if finding["loc"] else ""
        cause = finding["msg"].removeprefix("Value error, ").removeprefix("Input ")
        causes[option].append(cause.partition(", unable to parse")[0])
    return "; ".join(
        option + ", or ".join([first, *(other.removeprefix("should be ") for other in others)])
        for option, (first, *others) in causes.items()
    )
