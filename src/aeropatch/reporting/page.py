"""Self-contained HTML from a template. Every value is escaped, so users' text stays text."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from aeropatch.files import write_text


def write_page(path: Path, template: str, **values: object) -> None:
    page = _environment().get_template(template)
    write_text(path, page.render(version=version("aeropatch"), **values))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("aeropatch.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = lambda value: "-" if value is None else f"{value:z.3f}"
    environment.filters["percent"] = lambda value: "-" if value is None else f"{value:z.1%}"
    return environment
