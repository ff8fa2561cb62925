"""Runs one command line in a process of its own, and measures it. Memory is read from /proc."""

import json
import math
import re
import resource
import subprocess
import sys
import time
from typing import NamedTuple

MEASURED = """
import sys, time
from pathlib import Path
from aeropatch.cli import main
main([*sys.argv[1:], "--json"])
print("CPU:", time.process_time(), Path("/proc/self/status").read_text())
"""


class Run(NamedTuple):
    answer: dict
    """What --json printed. Empty if the command failed."""
    log: str
    wall_s: float
    cpu_s: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s wall, {self.cpu_s:.1f} s CPU, peak {self.peak_gb:.2f} GB"


def run(*arguments: object, memory_cap_bytes: int = 0, cpu_cap_s: int = 0) -> Run:
    def cap() -> None:
        for kind, most in (
            (resource.RLIMIT_DATA, memory_cap_bytes),
            (resource.RLIMIT_CPU, cpu_cap_s),
        ):
            if most:
                resource.setrlimit(kind, (most, most))

    began, command = time.perf_counter(), [sys.executable, "-c", MEASURED, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)
    wall_s = time.perf_counter() - began
    if done.returncode:
        return Run({}, f"{done.stderr}exit status {done.returncode}", wall_s, math.nan, math.nan)
    answer, _, usage = done.stdout.rpartition("CPU:")
    peak_gb = int(re.search(r"VmHWM:\s*(\d+)", usage)[1]) * 1024 / 1e9
    return Run(json.loads(answer or "{}"), done.stderr, wall_s, float(usage.split()[0]), peak_gb)
