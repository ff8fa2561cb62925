"""Reading and writing a results folder's results.json."""

import json
from pathlib import Path
from typing import Any, Self

from aeropatch.errors import InputError
from aeropatch.files import write_text
from aeropatch.schema import Record

RESULTS_FILE = "results.json"
REPORT_FILE = "report.html"
RESULTS_FORMAT_VERSION = 1


def results_path(source: Path | str) -> Path:
    return Path(source) / RESULTS_FILE if Path(source).is_dir() else Path(source)


def read_results(source: Path | str) -> dict[str, Any]:
    """The JSON object of a results folder or file, of any `kind`."""
    path = results_path(source)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Name the --out folder of a finished run.")
    try:
        values: dict[str, Any] = json.loads(path.read_bytes())
        newer = values["format_version"] > RESULTS_FORMAT_VERSION and values["kind"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not aeropatch's. Run the job again.") from error
    if newer:
        raise InputError(f"{path} was saved by a newer aeropatch. Upgrade to open it.")
    return values


class Results(Record):
    """What a job saves as results.json. A subclass gives `kind` its one value."""

    kind: str
    format_version: int = RESULTS_FORMAT_VERSION

    def save(self, path: Path | str) -> None:
        write_text(results_path(path), self.model_dump_json())

    @classmethod
    def load(cls, source: Path | str) -> Self:
        """Computed fields are saved for other programs to read, and derived again here."""
        values = read_results(source)
        given = {key: values[key] for key in values if key not in cls.model_computed_fields}
        return cls.parse(given, results_path(source))
