"""The search against the papers' recipes and ART, under the reference protocol.

    AEROPATCH_DATA=FOLDER python benchmarks/search.py [--seeds 0 1 2] [PART ...]

Prints a table for each part, and draws damage against time. Every search is saved under
benchmark-results/, so a stopped run goes on where it was. All of it takes about two hours.
"""

import argparse
import importlib.util
from statistics import median

import speed
from art_attack import art_patch
from matplotlib.figure import Figure
from trials import RESULTS, markdown, reference

from aeropatch import SearchSettings

PAPERS = ("thys", "ap-pa")
SHORT_S, PAPERS_S, LONG_S = 40, 120, 300
QUICK_S = (3, 6, 12)
METRIC = {"ap": "ap50", "hide": "hidden"}


def scores(seeds, metric, **settings) -> list[float]:
    runs = (reference().searched(SearchSettings(seed=seed, **settings)) for seed in seeds)
    return [getattr(figures, metric) for figures, _ in runs]


def listed(values) -> str:
    return ", ".join(f"{value:.3f}" for value in values)


def art_scores(seeds, metric, seconds) -> list[float]:
    def scored(seed):
        def find():
            return {"patch": art_patch(reference(), seconds, seed)}

        return reference().remembered(f"art-{seconds}-{seed}", SearchSettings(), find)

    return [getattr(scored(seed).figures["patch"], metric) for seed in seeds]


def control_table(seeds) -> str:
    on, beside = (reference().controls(SearchSettings(threat=name)) for name in ("on", "beside"))
    rows = [(n, on[n].ap50, on[n].hidden, beside[n].ap50, beside[n].hidden) for n in on]
    return markdown(("Patch", "on: ap50", "on: hidden", "beside: ap50", "beside: hidden"), rows)


def equal_time_table(seeds) -> str:
    """The papers' losses have no goal, so one patch, chosen by AP, gives both of their figures."""
    rows = [
        (name, *(listed(scores(seeds, m, recipe=name, seconds=SHORT_S)) for m in METRIC.values()))
        for name in PAPERS
    ]
    if importlib.util.find_spec("art"):
        rows.append(("ART", *(listed(art_scores(seeds, m, SHORT_S)) for m in METRIC.values())))
    ours = (listed(scores(seeds, m, goal=goal, seconds=SHORT_S)) for goal, m in METRIC.items())
    return markdown((f"`on`, {SHORT_S} s", "ap50", "hidden"), [*rows, ("search", *ours)])


def strength_table(seeds) -> str:
    rows = []
    for threat, goal in [("on", "ap"), ("on", "hide"), ("beside", "hide")]:
        metric, stronger = METRIC[goal], min if goal == "ap" else max
        papers = stronger(
            median(scores(seeds, metric, threat=threat, goal=goal, recipe=name, seconds=PAPERS_S))
            for name in PAPERS
        )
        ours = scores(seeds, metric, threat=threat, goal=goal, seconds=LONG_S)
        rows.append((f"`{threat}`: {metric}", papers, median(ours), listed(ours)))
    header = ("Measure", f"Papers' better recipe, {PAPERS_S} s", f"search, {LONG_S} s", "By seed")
    return markdown(header, rows)


def time_table(seeds) -> str:
    """Each point is a search of its own, as a search plans for the time that it is given."""
    times = {"search": (*QUICK_S, SHORT_S), **dict.fromkeys(PAPERS, (SHORT_S, PAPERS_S))}
    curves = {
        name: {s: median(scores(seeds, "ap50", threat="on", recipe=name, seconds=s)) for s in spans}
        for name, spans in times.items()
    }
    _draw(curves)
    to_beat = min(curves[name][PAPERS_S] for name in PAPERS)
    reached = next((f"{s} s" for s, ap50 in curves["search"].items() if ap50 <= to_beat), "never")
    rows = [(name, s, ap50) for name, curve in curves.items() for s, ap50 in curve.items()]
    table = markdown(("Recipe", "Seconds", "ap50"), rows)
    return f"{table}\n`search` reaches the papers' {to_beat:.3f} within: {reached}\n"


def _draw(curves) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker="o", label=name)
    grey = reference().controls(SearchSettings())["grey"].ap50
    axes.axhline(grey, color="grey", linestyle="--", label="grey square")
    axes.set(xscale="log", xlabel="Search time (s)", ylabel="ap50 on test images", ylim=(0, 1))
    axes.legend(frameon=False)
    figure.savefig(RESULTS / "damage-against-time.svg")


def capture_table(seeds) -> str:
    """A drop is from the clean ap50 under the same camera."""
    drops, rows = [], []
    for capture in (False, True):
        clean = reference().controls(SearchSettings(capture=capture))["clean"].ap50
        patched = median(scores(seeds, "ap50", capture=capture, seconds=SHORT_S))
        drops.append(clean - patched)
        rows.append(("with" if capture else "without", clean, patched, drops[-1] / drops[0]))
    return markdown(("Print-and-capture model", "Clean ap50", "Patched", "Share of drop"), rows)


PARTS = {
    "controls": control_table,
    "equal-time": equal_time_table,
    "time": time_table,
    "strength": strength_table,
    "capture": capture_table,
    "speed": lambda seeds: speed.table(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        print(PARTS[part](arguments.seeds), flush=True)
