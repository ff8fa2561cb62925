"""Generated overhead scenes with exact labels, for the demo, tests and the built-in detector."""

from aeropatch.scenes.airfield import CLASS_NAMES, GSD_M, generate_scenes

__all__ = ["CLASS_NAMES", "GSD_M", "generate_scenes"]
