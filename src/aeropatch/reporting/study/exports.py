"""A study as CSV, Markdown and LaTeX. Names stay text in each, whatever they hold."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from aeropatch.metrics.figures import Figures
from aeropatch.reporting.study.table import Entry, Table
from aeropatch.results.study import METRICS, Axes, Cell, Study

_COLUMNS = (
    *Axes.model_fields,
    "access",
    "target",
    *Figures.model_fields,
    *(f"{metric}_{end}" for metric in METRICS for end in ("low", "high")),
    *(f"{metric}_{part}" for metric in METRICS for part in ("gain", "gain_low", "gain_high")),
    "status",
    "failure",
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": r"\textsuperscript{2}",
    }
)


def matrix_csv(study: Study) -> str:
    """Holds no time or path, so that equal results give equal files."""
    output = io.StringIO()
    writer = csv.DictWriter(output, _COLUMNS)
    writer.writeheader()
    for cell in study.cells:
        writer.writerow({key: _csv_value(value) for key, value in _row(study, cell).items()})
    return output.getvalue()


def _row(study: Study, cell: Cell) -> dict[str, object]:
    row = cell.model_dump(include={*Axes.model_fields, "failure"})
    row |= {"access": cell.access, "target": study.target, "status": "failed"}
    if cell.measurement is None:
        return row
    for metric in METRICS:
        gain = study.gain(cell, metric)
        row[f"{metric}_gain"] = gain and gain.value
        for name, estimate in ((metric, cell.estimate(metric)), (f"{metric}_gain", gain)):
            if estimate and (interval := estimate.interval):
                row[f"{name}_low"], row[f"{name}_high"] = interval
    return row | dict(cell.measurement.figures) | {"status": "done"}


def _csv_value(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it.
    return f"{value:z.6f}".rstrip("0").rstrip(".") if isinstance(value, float) else value


def markdown(title: str, paragraphs: Iterable[str], tables: Iterable[Table]) -> str:
    parts = [f"# {_markdown_text(title)}", *map(_markdown_text, paragraphs)]
    for table in tables:
        rules = ["---" if i < table.label_columns else "--:" for i in range(len(table.header))]
        rows = [map(_markdown_text, table.header), rules]
        rows += [map(_markdown_entry, row) for row in table.rows]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        parts += [f"## {_markdown_text(table.title)}", _markdown_text(table.note), grid]
    return "\n\n".join(parts) + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#]", r"\\\g<0>", " ".join(text.split()))


def _markdown_entry(entry: Entry) -> str:
    text = _markdown_text(entry.text)
    return (f"**{text}**" if entry.bold else text) + (f" ({entry.detail})" if entry.detail else "")


def latex(tables: Iterable[Table]) -> str:
    preface = "% Needs \\usepackage{booktabs, adjustbox}. \\renewcommand{\\studydetail}[1]{} hides"
    detail = r"\providecommand{\studydetail}[1]{ {\scriptsize(#1)}}"
    return "\n\n".join([f"{preface} the intervals.\n{detail}", *map(_latex_table, tables)]) + "\n"


def _latex_table(table: Table) -> str:
    columns = "l" * table.label_columns + "r" * (len(table.header) - table.label_columns)
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex_text(table.title.rstrip('?'))}. {_latex_text(table.note)}}}",
        r"\begin{adjustbox}{max width=\textwidth}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _latex_row([Entry(name) for name in table.header]),
        r"\midrule",
        *map(_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _latex_row(entries: Sequence[Entry]) -> str:
    return " & ".join(map(_latex_entry, entries)) + r" \\"


def _latex_entry(entry: Entry) -> str:
    # booktabs would take an opening parenthesis after a rule for its own option.
    text = re.sub(r"^\(", "{(}", _latex_text(entry.text))
    detail = rf"\studydetail{{{_latex_text(entry.detail)}}}" if entry.detail else ""
    return (rf"\textbf{{{text}}}" if entry.bold else text) + detail
