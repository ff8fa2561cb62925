"""How large an input may be. Each limit is checked before the memory it guards is spent."""

from pathlib import Path

from aeropatch.errors import InputError

MIB = 1 << 20
MAX_DECODED_PIXELS = 250_000_000
MAX_RASTER_PIXELS = 40_000_000_000
MAX_OBJECTS_PER_IMAGE = 200_000
MAX_CLASSES = 10_000
MAX_FILES = 5_000_000
MAX_TEXT_BYTES = 64 * MIB
MAX_XML_BYTES = 256 * MIB
MAX_XML_DEPTH = 64
MAX_JSON_BYTES = 1024 * MIB
MAX_YAML_BYTES = MIB
MAX_YAML_VALUES = 100_000


def require_size(path: Path, max_bytes: int) -> None:
    size = path.stat().st_size
    if size > max_bytes:
        raise InputError(
            f"{path} is {size / MIB:,.0f} MiB, and the limit for such a file is "
            f"{max_bytes // MIB:,} MiB. Split it into several files."
        )
