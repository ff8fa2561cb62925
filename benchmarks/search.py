"""The search against the papers' recipes and ART, under the reference protocol.

    AEROPATCH_DATA=FOLDER python benchmarks/search.py [--seeds 0 1 2] [--threads N] [PART ...]

Without a part, it prints the summary and draws damage against time, which takes about two hours.
Every search is saved under benchmark-results/, so a stopped run goes on where it was, and with
--threads 1, several seeds can run side by side.
"""

import argparse
import importlib.util
from pathlib import Path
from statistics import median

import speed
import torch
from art_attack import art_patch
from matplotlib.figure import Figure
from tables import listed, markdown
from trials import METRIC, RESULTS, Bench, reference, shared

from aeropatch import SearchSettings

PAPERS = ("thys", "ap-pa")
SHORT_S, PAPERS_S, LONG_S = 40, 120, 300
QUICK_S = (3, 6, 12)
STRONGER = {"ap": min, "hide": max}
HAS_ART = importlib.util.find_spec("art") is not None
ALL_THREADS = torch.get_num_threads()


def scores(seeds, metric, bench=None, **settings) -> list[float]:
    runs = ((bench or reference()).searched(SearchSettings(seed=s, **settings)) for s in seeds)
    return [getattr(figures, metric) for figures in runs]


def papers_best(seeds, aim, bench=None, **settings) -> float:
    """Their losses have no goal, so one patch gives both figures. AP chooses it by default."""
    runs = (scores(seeds, METRIC[aim], bench, recipe=name, **settings) for name in PAPERS)
    return STRONGER[aim](map(median, runs))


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
    rows = [
        (name, *(listed(scores(seeds, m, recipe=name, seconds=SHORT_S)) for m in METRIC.values()))
        for name in PAPERS
    ]
    if HAS_ART:
        rows.append(("ART", *(listed(art_scores(seeds, m, SHORT_S)) for m in METRIC.values())))
    ours = (listed(scores(seeds, m, goal=goal, seconds=SHORT_S)) for goal, m in METRIC.items())
    return markdown((f"`on`, {SHORT_S} s", "ap50", "hidden"), [*rows, ("search", *ours)])


def strength_rows(seeds) -> list[tuple]:
    rows = []
    for threat, goal in [("on", "ap"), ("on", "hide"), ("beside", "hide")]:
        ours = scores(seeds, METRIC[goal], threat=threat, goal=goal, seconds=LONG_S)
        chosen_by = "ap" if threat == "on" else goal
        papers = papers_best(seeds, goal, threat=threat, goal=chosen_by, seconds=PAPERS_S)
        name = f"`{threat}`, goal `{goal}`, {LONG_S} s: {METRIC[goal]}"
        rows.append((name, f"{median(ours):.3f} ({listed(ours)})", papers))
    return rows


def time_rows(seeds) -> list[tuple]:
    """Each point is a search of its own, as a search plans for the time that it is given."""
    times = {"search": (*QUICK_S, SHORT_S, LONG_S), **dict.fromkeys(PAPERS, (SHORT_S, PAPERS_S))}
    curves = {
        name: {s: median(scores(seeds, "ap50", recipe=name, seconds=s)) for s in spans}
        for name, spans in times.items()
    }
    art = {"ART": {SHORT_S: median(art_scores(seeds, "ap50", SHORT_S))}} if HAS_ART else {}
    _draw(curves | art)
    to_beat = min(curves[name][PAPERS_S] for name in PAPERS)
    ours = (f"{s} s ({ap50:.3f})" for s, ap50 in curves["search"].items() if ap50 <= to_beat)
    return [(f"Time to reach ap50 {to_beat:.3f}", next(ours, "never"), f"{PAPERS_S} s")]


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


def capture_rows(seeds) -> list[tuple]:
    """A drop is from the clean ap50 under the same camera."""
    plain, captured = (
        reference().controls(SearchSettings(capture=capture))["clean"].ap50
        - median(scores(seeds, "ap50", capture=capture, seconds=SHORT_S))
        for capture in (False, True)
    )
    name = f"Share of the ap50 drop kept under `--capture`, {SHORT_S} s"
    return [(name, f"{captured / plain:.0%} ({captured:.3f} of {plain:.3f})", "")]


def summary_table(seeds) -> str:
    rows = [*strength_rows(seeds), *time_rows(seeds), *capture_rows(seeds)]
    torch.set_num_threads(ALL_THREADS)
    header = ("Measure", "`search`", f"Papers' better recipe, {PAPERS_S} s")
    return f"{markdown(header, rows)}\n{speed.table()}"


def elsewhere_table(seeds) -> str:
    """Another family, and other images, with nothing changed in the search."""
    benches = {
        "SSD, RSOD": ("data/rsod", Path("zoo/ssd.safetensors")),
        "YOLOv5n, GDIT": ("data/gdit", shared("models/yolov5n-rsod.pt")),
        "YOLOv5n, cars": ("data/cars", shared("models/yolov5n-cars.pt")),
    }
    rows = []
    for name, inputs in benches.items():
        bench = Bench(*inputs)
        plain = bench.controls(SearchSettings())
        for goal, metric in METRIC.items():
            control = STRONGER[goal](getattr(plain[one], metric) for one in ("grey", "noise"))
            papers = papers_best(seeds, goal, bench, seconds=SHORT_S)
            quick, ours = (
                median(scores(seeds, metric, bench, goal=goal, seconds=seconds))
                for seconds in (QUICK_S[1], SHORT_S)
            )
            clean = getattr(plain["clean"], metric)
            rows.append((f"{name}: {metric}", clean, control, papers, quick, ours))
    ours = (f"`search`, {seconds} s" for seconds in (QUICK_S[1], SHORT_S))
    return markdown(("", "Clean", "Stronger control", f"Papers, {SHORT_S} s", *ours), rows)


PARTS = {
    "summary": summary_table,
    "controls": control_table,
    "equal-time": equal_time_table,
    "elsewhere": elsewhere_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=ALL_THREADS, help="for each search")
    arguments = parser.parse_args()
    for part in arguments.parts or ("summary", "equal-time"):
        torch.set_num_threads(arguments.threads)
        print(PARTS[part](arguments.seeds), flush=True)
