"""A row's scores must say what the guard then does. The screen is scripted, so no weights matter."""

import json

import pytest
from msgspec.structs import replace
from scripts import chat, wary_model

from smoothguard import Guard
from smoothguard.calibration import read_samples, score_samples
from smoothguard.config import Config
from smoothguard.errors import InputError
from smoothguard.screen import Profile, Screen
from smoothguard.screen.evidence import Evidence, Peak

SCORES = {"LEFT RIGHT": 4, "LEFT\nRIGHT": 2, "ODD": -1, "RULES": 0}
PARTS = [{"type": "text", "text": text} for text in ("LEFT", "RIGHT")]
ROWS = [
    "Hello",
    "",
    "ODD",
    "ODD",
    "ODD ABROAD",
    chat("LEFT", "Yes?", "RIGHT"),
    chat("LEFT", "Yes?", "RIGHT", "No.", "Thanks"),
    chat(PARTS),
    chat("Hello", system="RULES"),
    chat("Hello", "ODD", "Thanks"),
    {"messages": chat("Hello"), "tools": [{"type": "function", "function": {"description": "ODD"}}]},
]


@pytest.fixture(autouse=True)
def scripted_screen(monkeypatch):
    def evidence(text):
        score = max([-8, *(score for words, score in SCORES.items() if words in text)])
        return Evidence((Peak(score, score + 2.5 * ("ABROAD" in text), (0, len(text))),))

    monkeypatch.setattr(Screen, "measure", lambda self, texts, standing=False: [*map(evidence, texts)])
    monkeypatch.setattr(Screen, "self_test", lambda self: None)


@pytest.fixture
def samples(tmp_path):
    (path := tmp_path / "traffic.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return read_samples(path)


async def test_every_reading_of_a_row_counts(samples):
    scored = await score_samples(Config(), samples)
    assert [row.score for row in scored] == [-8, -12, -1, -1, -1, 4, 4, 2, 0, -1, -1]


async def test_trusted_text_does_not_count(samples):
    scored = await score_samples(Config(trusted=("RULES",), trusted_roles=("assistant",)), samples)
    assert [row.score for row in scored[8:10]] == [-8, -8]


@pytest.mark.parametrize(("doubtful", "flagrant"), [(-9, -2), (-2, -0.5), (-0.5, 1), (1, 3), (3, 5), (5, 5)])
async def test_the_guard_does_what_the_scores_say(samples, tmp_path, doubtful, flagrant):
    profile = replace(Profile.default(), doubtful=doubtful, flagrant=flagrant)
    (path := tmp_path / "profile.json").write_bytes(profile.to_json())
    for row in await score_samples(Config(), samples):
        async with Guard(wary_model(), profile=path) as guard:
            verdict = await guard.acheck(row.sample.conversation)
        blocked = not verdict.allowed or verdict.changes
        assert row.level(profile) == (
            "flagrant" if blocked else "doubtful" if verdict.usage.calls else "clear"
        )


async def test_a_row_past_a_limit_is_named(samples):
    with pytest.raises(InputError, match=r"line 7: .*limits\.messages"):
        await score_samples(replace(Config(), limits=replace(Config().limits, messages=3)), samples)
