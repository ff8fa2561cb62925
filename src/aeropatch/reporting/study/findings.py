"""The tables that draw conclusions: worst cases, the papers' claims and paired differences."""

from collections.abc import Iterator, Sequence

from aeropatch.metrics.figures import Metric
from aeropatch.reporting.study.table import METRIC_TITLES, Entry, Table, averaged, estimated, labels
from aeropatch.results.evaluation import CLEAN
from aeropatch.results.study import Cell, Study, grouped
from aeropatch.results.study_claims import Claim
from aeropatch.results.study_comparisons import (
    Comparison,
    against_controls,
    between_recipes,
    worst_cases,
)

_PAIRED = ["Difference", "Range over pairs", "First stronger"]


def headline_tables(study: Study) -> Iterator[Table]:
    note = (
        "The most damaging patch or control, without a size sweep's other sizes. It is picked on "
        "the test images, so among near ties it leans towards more damage."
    )
    yield _worst(study, "Worst case for each victim", note, "victim")
    if len(worst_cases(study, study.metric, "setting")) > 1:
        yield _worst(study, "Worst case under each threat", "", "victim", "setting")


def _worst(study: Study, title: str, note: str, *axes: str) -> Table:
    metric, rows = study.metric, []
    second: Metric = "ap50" if metric == "hidden" else "hidden"
    for cell, other in zip(*(worst_cases(study, m, *axes) for m in (metric, second)), strict=True):
        clean = [row for row in study.baselines(cell) if row.source == CLEAN]
        control = study.stronger_control(cell, metric)
        rows.append(
            [
                *labels(cell.victim, cell.setting, patch_name(cell)),
                averaged(clean, metric),
                averaged([control] if control else [], metric),
                averaged([cell], metric)._replace(bold=True),
                estimated(study.gain(cell, metric), signed=True),
                averaged([other], second)._replace(bold=False),
            ]
        )
    header = ["Victim", "Threat", "Worst patch", "Clean", "Stronger control", "Worst"]
    header += ["Damage beyond the control", f"{METRIC_TITLES[second]}, worst of any patch"]
    return Table(title, f"{METRIC_TITLES[metric]}. {note}".strip(), header, rows, 3)


def patch_name(cell: Cell) -> str:
    if not cell.members:
        return cell.source
    seed = f", seed {cell.seed}" if cell.seed else ""
    return f"{cell.method} from {cell.source}, {cell.resolution} px{seed}"


def claims_summary(study: Study, claims: Sequence[Claim]) -> Table:
    rows = []
    for claim in claims:
        overall, *parts = claim.evidence(study)
        rulings = [claim.rule.ruling(part) for part in parts]
        counts = ", ".join(f"{name} in {rulings.count(name)}" for name in dict.fromkeys(rulings))
        rows.append(
            [
                *labels(claim.statement, " - ".join(claim.sides)),
                *(estimated(side)._replace(detail="") for side in overall.sides),
                estimated(overall.difference, signed=True),
                Entry(claim.rule.ruling(overall), counts and f"by part: {counts}", bold=True),
            ]
        )
    note = (
        f"{METRIC_TITLES[study.metric]}, as means over pairs of cells that differ only in what is "
        "compared. Intervals cover the choice of test scenes, not the luck of a search."
    )
    header = ["Claim", "Compared", "First", "Second", "Difference", "Here"]
    return Table("Do the claims hold here?", note, header, rows, 2)


def claim_table(study: Study, claim: Claim) -> Table:
    evidence = claim.evidence(study)
    rows = [[*_paired(one), Entry(claim.rule.ruling(one), bold=True)] for one in evidence]
    parts = (
        f"{METRIC_TITLES[study.metric]}.",
        claim.rule.text,
        claim.note,
        _efforts(study, evidence),
    )
    header = ["Cells", *claim.sides, *_PAIRED, "Here"]
    return Table(claim.statement, " ".join(filter(None, parts)), header, rows)


def paired_tables(study: Study) -> Iterator[Table]:
    for title, sides, comparisons in (
        ("Against the stronger control", ("Patch", "Control"), against_controls(study)),
        ("Between recipes", ("First", "Second"), list(between_recipes(study))),
    ):
        if comparisons:
            note = f"{METRIC_TITLES[study.metric]}. {_efforts(study, comparisons)}".strip()
            yield Table(title, note, ["Cells", *sides, *_PAIRED], list(map(_paired, comparisons)))


def _paired(comparison: Comparison) -> list[Entry]:
    differences = comparison.differences
    span = f"{min(differences):+z.3f} to {max(differences):+z.3f}" if len(differences) > 1 else "-"
    return [
        Entry(comparison.label),
        *(estimated(side)._replace(detail="") for side in comparison.sides),
        estimated(comparison.difference, signed=True),
        *labels(span, f"{comparison.wins} of {len(differences)}"),
    ]


def _efforts(study: Study, comparisons: Sequence[Comparison]) -> str:
    """Says so where the two sides of a pair were not searched equally hard."""
    unequal: dict[str, None] = {}
    for pair in (pair for comparison in comparisons for pair in comparison.pairs):
        first, second = (
            " or ".join(
                sorted({study.patches[c.patch].effort for c in side if c.members and c.patch})
            )
            for side in pair
        )
        if second and first != second:
            unequal[f"{first} against {second}"] = None
    return f"The searches were unequal: {'; '.join(unequal)}." if unequal else ""


def failure_tables(study: Study) -> Iterator[Table]:
    rows = [
        labels(cause, len(cells), ", ".join(dict.fromkeys(cell.victim for cell in cells)))
        for (cause,), cells in grouped(study.failed, "failure").items()
    ]
    if rows:
        note = "They are left out of every mean and worst case. The same command tries them again."
        yield Table("Failed cells", note, ["Cause", "Cells", "Victims"], rows, 3)
