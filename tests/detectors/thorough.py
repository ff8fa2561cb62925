"""Costly cases that repeat a cheaper one's code path. AEROPATCH_THOROUGH=1 runs them too."""

import os

import pytest

thorough = pytest.mark.skipif(
    not os.environ.get("AEROPATCH_THOROUGH"), reason="slow: set AEROPATCH_THOROUGH=1"
)


def cases(names, slow):
    return [pytest.param(name, marks=[thorough] * (name in slow)) for name in names]
