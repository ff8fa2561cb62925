import pytest

from aeropatch import progress


@pytest.mark.parametrize(("rank", "shown"), [("0", "Counting ...\n"), ("1", "")])
def test_only_the_first_process_shows_progress(rank, shown, monkeypatch, capsys):
    monkeypatch.setenv("RANK", rank)
    with progress.show_progress():
        assert list(progress.track("ab", 2, "Counting")) == ["a", "b"]
    assert capsys.readouterr().err == shown
