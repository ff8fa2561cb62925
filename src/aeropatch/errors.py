"""The errors that aeropatch raises on purpose."""

import importlib
from types import ModuleType


class InputError(Exception):
    """Something the user supplied is wrong. The message names the file, the cause and the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the {error.name} package, which is not installed. "
            f'In a clone of aeropatch, run: pip install ".[{extra}]"'
        ) from error
