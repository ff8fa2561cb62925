"""An audit that needs no files: the built-in detector on generated scenes."""

from pathlib import Path

from aeropatch.jobs.audit import audit
from aeropatch.results.evaluation import Evaluation
from aeropatch.scenes import generate_scenes
from aeropatch.settings.evaluation import AuditSettings, DemoSettings

DEMO_SCENES = 120
DEMO_SEED = 2024


def demo(settings: DemoSettings | None = None, *, out: Path | str) -> Evaluation:
    seconds = (settings or DemoSettings()).seconds
    scenes = generate_scenes(DEMO_SCENES, DEMO_SEED)
    return audit(scenes, None, AuditSettings(target="aircraft", seconds=seconds), out=out)
