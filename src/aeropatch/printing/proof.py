"""Soft proofs: what a printer makes of sRGB colours."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageFilter

from aeropatch.errors import InputError
from aeropatch.sample import Pixels

Proof = Callable[[Pixels], Pixels]
"""From (H, W, 3) sRGB to how it looks in print, the paper's white and the ink's black included."""

LATTICE_LEVELS = 6
DEVICE_MODES = {"CMYK": "CMYK", "RGB ": "RGB", "GRAY": "L"}


def color_lattice() -> Pixels:
    """(1, 216, 3) evenly spaced sRGB colours from black to white. Red changes fastest."""
    steps = np.linspace(0, 255, LATTICE_LEVELS).round()
    return np.array([[bgr[::-1] for bgr in itertools.product(steps, repeat=3)]], dtype=np.uint8)


def measured_proof(printed_lattice: Pixels) -> Proof:
    """Interpolates between the colours that `color_lattice` was seen to print as."""
    table = ImageFilter.Color3DLUT(LATTICE_LEVELS, (printed_lattice.ravel() / 255).tolist())
    return lambda pixels: np.asarray(Image.fromarray(pixels).filter(table))


def profile_proof(path: Path) -> Proof:
    """From a printer's ICC profile.

    Colours go to the printer as drivers usually send them: relative colorimetric, with black point
    compensation. They come back as measured: absolute colorimetric.
    """
    screen = ImageCms.createProfile("sRGB")
    try:
        printer = ImageCms.getOpenProfile(str(path))
        mode = DEVICE_MODES[printer.profile.xcolor_space]
        compensated = ImageCms.Flags.BLACKPOINTCOMPENSATION
        to_ink = ImageCms.buildTransform(
            screen, printer, "RGB", mode, ImageCms.Intent.RELATIVE_COLORIMETRIC, flags=compensated
        )
        to_screen = ImageCms.buildTransform(
            printer, screen, mode, "RGB", ImageCms.Intent.ABSOLUTE_COLORIMETRIC
        )
    except (ImageCms.PyCMSError, OSError, KeyError) as error:
        raise InputError(
            f"Cannot use {path} as an ICC profile: {error}. Give the CMYK, RGB or grey "
            "profile of your printer and paper."
        ) from error
    return lambda pixels: np.asarray(to_screen.apply(to_ink.apply(Image.fromarray(pixels))))
