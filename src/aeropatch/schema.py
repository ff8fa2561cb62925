"""The base of every typed record: settings, threats and saved results."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from aeropatch.errors import InputError

MAX_TOML_BYTES = 1 << 20
MAX_TOML_KEY_PARTS = 200
"""The parser's memory grows with the square of a dotted key's length."""
_PLAIN_CAUSES = {"extra_forbidden": "unknown key", "tuple_type": "write a list, in [brackets]"}


class Record(BaseModel):
    """Immutable, and strict about unknown keys, so that a typo never passes for a default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: object, source: object) -> Self:
        """Validate plain values that came from `source`, which any error then names."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error)}") from error

    def replace(self, **changes: object) -> Self:
        """A validated copy with some fields changed."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return self.parse(kept | changes, type(self).__name__)


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, each as `key: cause`."""
    findings, found = [], error.errors()[:5]
    # A list whose items are all wrong is also reported as too short.
    parents = {one["loc"][:depth] for one in found for depth in range(len(one["loc"]))}
    for finding in found:
        if finding["type"] == "too_short" and finding["loc"] in parents:
            continue
        key = ".".join(map(str, finding["loc"]))
        cause = _PLAIN_CAUSES.get(finding["type"], finding["msg"].removeprefix("Value error, "))
        findings.append(f"{key}: {cause}" if key else cause)
    return "; ".join(findings)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path} is over 1 MiB, the limit for a settings file.")
        text = path.read_text(encoding="utf-8-sig")
        keys = (line.partition("=")[0] for line in text.splitlines())
        if any(key.count(".") >= MAX_TOML_KEY_PARTS for key in keys):
            raise InputError(f"{path} has a key of over {MAX_TOML_KEY_PARTS} parts. Correct it.")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs quotes, and a Windows path needs "
            "'single' ones."
        ) from error
