"""What a printer makes of sRGB colours, according to its ICC profile."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

from aeropatch.errors import InputError
from aeropatch.sample import Pixels

DEVICE_MODES = {"CMYK": "CMYK", "RGB ": "RGB", "GRAY": "L"}


def soft_proof(pixels: Pixels, profile_path: Path) -> Pixels:
    """(H, W, 3) sRGB as it would look in print, the paper's white and the ink's black included.

    Colours go to the printer as drivers usually send them: relative colorimetric, with black point
    compensation. They come back as measured: absolute colorimetric.
    """
    screen = ImageCms.createProfile("sRGB")
    try:
        printer = ImageCms.getOpenProfile(str(profile_path))
        mode = DEVICE_MODES[printer.profile.xcolor_space]
        compensated = ImageCms.Flags.BLACKPOINTCOMPENSATION
        to_ink = ImageCms.buildTransform(
            screen, printer, "RGB", mode, ImageCms.Intent.RELATIVE_COLORIMETRIC, flags=compensated
        )
        to_screen = ImageCms.buildTransform(
            printer, screen, mode, "RGB", ImageCms.Intent.ABSOLUTE_COLORIMETRIC
        )
    except (ImageCms.PyCMSError, KeyError) as error:
        raise InputError(
            f"Cannot use {profile_path} as an ICC profile: {error}. Give the CMYK, RGB or grey "
            "profile of your printer and paper."
        ) from error
    return np.asarray(to_screen.apply(to_ink.apply(Image.fromarray(pixels))))
