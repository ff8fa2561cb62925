import pytest

from aeropatch import InputError, load_threat


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "on"\nresemble = "logo.png"', "t.toml names logo.png"),
        ('base = "on"\nweather = "rain"', r"weather: write a list, in \[brackets\]$"),
        ("[[pieces]]\narea_share = 0.1\nsize = 3", "pieces.0.size: unknown key$"),
    ],
)
def test_a_mistake_in_a_threat_file_gets_one_plain_cause(tmp_path, text, message):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_threat(tmp_path / "t.toml")
