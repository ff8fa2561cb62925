"""Figures as Markdown."""


def line(*cells) -> str:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return f"| {' | '.join(shown)} |"


def heading(*titles) -> str:
    return f"{line(*titles)}\n{'|---' * len(titles)}|"


def markdown(titles, rows) -> str:
    return "\n".join([heading(*titles), *(line(*row) for row in rows), ""])


def listed(values) -> str:
    return ", ".join(f"{value:.3f}" for value in values)
