import pytest

from aeropatch.reporting import study as reporting
from tests.study import lab


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds train, val and test. Figures are not drawn: they would take most of the time."""
    monkeypatch.setattr(reporting, "_CHARTS", dict.fromkeys(reporting._CHARTS, lambda study: []))
    monkeypatch.setattr("aeropatch.metrics.figures.RESAMPLES", 40)
    monkeypatch.setattr(lab, "KILL_AT", {})
    return lab.write_data(tmp_path)


@pytest.fixture
def run(folder):
    """Runs the toy study with some keys changed, counting the detectors' work afresh."""
    from aeropatch.jobs.study import study

    def run(out="out", **changes):
        lab.CALLS.clear()
        return study(lab.write_study(folder, **changes), out=folder / out)

    return run
