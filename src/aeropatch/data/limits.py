"""How large an input may be. Each limit is checked before the memory it guards is spent."""

from pathlib import Path

from aeropatch.errors import InputError

MIB = 1 << 20
MAX_DECODED_PIXELS = 500_000_000
"""Of anything held whole: a PNG or JPEG, or one block or window of a TIFF."""
MAX_RASTER_PIXELS = 40_000_000_000
MAX_OBJECTS_PER_IMAGE = 200_000
MAX_CLASSES = 10_000
MAX_FILES = 2_000_000
MAX_TEXT_BYTES = 32 * MIB
MAX_LINE_CHARACTERS = 1_000_000
MAX_XML_BYTES = 256 * MIB
MAX_XML_ELEMENTS = 3_000_000
MAX_JSON_BYTES = 512 * MIB
MAX_JSON_CONTAINERS = 20_000_000
"""Each takes up to 200 bytes in memory, for as few as three in the file."""
MAX_YAML_BYTES = MIB
MAX_YAML_ALIASES = 100
MAX_YAML_DEPTH = 32


def require_size(path: Path, max_bytes: int) -> None:
    size = path.stat().st_size
    if size > max_bytes:
        raise InputError(
            f"{path} is {size / MIB:,.1f} MiB, and the limit for such a file is "
            f"{max_bytes // MIB:,} MiB. Split it into several files."
        )


def require_at_most(count: int, limit: int, what: str, where: object, fix: str) -> None:
    if count > limit:
        raise InputError(f"{where} has more {what} than the limit of {limit:,}. {fix}")


def require_few_objects(count: int, where: object) -> None:
    require_at_most(
        count, MAX_OBJECTS_PER_IMAGE, "objects in one image", where, "Cut the image into parts."
    )
