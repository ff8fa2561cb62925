"""A test bench for aerial object detectors under printable adversarial patches.

Names are imported on first use, so that the command line starts without loading torch.
"""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aeropatch.api import *  # noqa: F403
else:

    def __getattr__(name):
        # `from aeropatch import progress` also asks here first, and must find the submodule.
        private = name.startswith("_") and name != "__all__"
        if private or importlib.util.find_spec(f"{__name__}.{name}"):
            raise AttributeError(name)
        return getattr(importlib.import_module(f"{__name__}.api"), name)

    def __dir__():
        return __getattr__("__all__")
