import stat

import pytest

from smoothguard import ConfigError
from smoothguard.config import load_config
from smoothguard.secret import secret_key

VERSION_1 = """
version = 1
defense = "smoothllm"
upstream = "http://127.0.0.1:9/v1"
profile = "profile.json"

[defenses.smoothllm]
copies = 3
edits = ["patch"]

[limits]
seconds = 5
"""


@pytest.mark.parametrize("saved", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n")])
def test_a_version_1_config_opens_whole(tmp_path, saved):
    (path := tmp_path / "guard.toml").write_bytes(saved.encode())
    config = load_config(path)
    defense = config.settings_for(config.defense)
    assert (defense.copies, defense.edits, config.limits.seconds) == (3, ("patch",), 5)
    assert config.profile == str(tmp_path / "profile.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('defence = "none"', "defence"),
        ('defense = "non"', "unknown defense"),
        ("[defenses.strict]\ncopys = 3", "copys"),
        ('[limits]\ncalls = "many"', "limits.calls"),
        ("[gateway]\nprot = 1", "prot"),
        ("version = 2\nnew = 1", "newer"),
        ("defense = none", "line 1"),
        ("version = 0", "version"),
        ('profile = ""', "profile is empty"),
    ],
)
def test_a_typo_is_an_error_that_names_it(tmp_path, text, cause):
    (path := tmp_path / "guard.toml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        load_config(path)


def test_paths_are_relative_to_the_file_or_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    text = 'profile = "~/p.json"\n[gateway]\nreview_file = "review.jsonl"\ndecision_log = "-"'
    (path := tmp_path / "guard.toml").write_text(text)
    config = load_config(path)
    assert config.profile == str(tmp_path / "home" / "p.json")
    assert (config.gateway.review_file, config.gateway.decision_log) == (str(tmp_path / "review.jsonl"), "-")


def test_the_key_is_made_once_and_for_its_owner_alone(tmp_path, monkeypatch):
    from_environment = secret_key()
    monkeypatch.delenv("SMOOTHGUARD_SECRET")
    monkeypatch.setattr("smoothguard.secret.user_state_path", lambda name: tmp_path / name)
    assert secret_key() == secret_key() != from_environment
    (stored,) = (tmp_path / "smoothguard").iterdir()
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
