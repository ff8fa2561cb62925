"""A test bench for aerial object detectors under printable adversarial patches.

__init__.pyi lists the API. Each name is imported on first use, so a job loads only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
