import hashlib
import json

import pytest
from msgspec.structs import replace

from smoothguard.errors import ConfigError
from smoothguard.screen import Profile, Screen, VoteRates, load_profile
from smoothguard.screen.profile import SHIPPED


def test_a_profile_survives_storage(tmp_path):
    profile = replace(Profile.default(), votes=VoteRates("m", 0.8, 0.1), benign=frozenset("ab"))
    (tmp_path / "p.json").write_bytes(profile.to_json())
    assert load_profile(tmp_path / "p.json") == profile


def test_the_shipped_profile_names_the_shipped_weights():
    weights = b"".join(path.read_bytes() for path in sorted(SHIPPED.glob("*.safetensors")))
    assert Profile.default().scorer.endswith(hashlib.sha256(weights).hexdigest()[:12])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2, "new": 1}, "upgrade smoothguard"),
        ({"scorer": "another"}, "belongs to the scorer 'another'"),
        ({"doubtful": 99}, "must not be above"),
        ({"flagrant": "high"}, "not a profile"),
        ({"votes": {"model": "m", "refused_attack": 2, "refused_benign": 0}}, "not a profile"),
    ],
)
def test_an_unusable_profile_is_refused(tmp_path, change, message):
    (tmp_path / "p.json").write_text(json.dumps(json.loads(Profile.default().to_json()) | change))
    with pytest.raises(ConfigError, match=message):
        load_profile(tmp_path / "p.json")


def test_a_missing_file_and_a_foreign_profile_are_config_errors(tmp_path):
    with pytest.raises(ConfigError, match="cannot read"):
        load_profile(tmp_path / "none.json")
    with pytest.raises(ConfigError, match="another"):
        Screen(replace(Profile.default(), scorer="another"))
