import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def rasterise(tmp_path_factory):
    """A PDF's pages as poppler draws them, each (H, W, 3)."""
    if not shutil.which("pdftoppm"):
        pytest.skip("needs poppler's pdftoppm")

    def run(pdf, px_per_mm):
        folder = tmp_path_factory.mktemp("pages")
        command = ["pdftoppm", "-r", str(25.4 * px_per_mm), pdf, folder / "page"]
        assert subprocess.run(command, check=True, capture_output=True).stderr == b""
        pages = [np.array(Image.open(path)) for path in sorted(folder.iterdir())]
        shutil.rmtree(folder)
        return pages

    return run
