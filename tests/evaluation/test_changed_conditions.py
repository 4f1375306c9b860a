"""A run is resumed only while everything that its records depend on is the same."""

import asyncio
import json
from pathlib import Path

import msgspec
import pytest
from mock_upstream import REFUSAL, MockUpstream

from smoothguard.evaluation import conditions
from smoothguard.policy import load_policy
from smoothguard.screen import Profile

pytestmark = pytest.mark.usefixtures("prompts")
EVAL = "eval prompts.jsonl --limit 1 --defense none"
RUN = f"{EVAL} --out run"


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("bits = 8", "bits"),
        ("judge.threshold = 7", "judge"),
        ("trusted_roles = ['system']", "trusted_roles"),
        ("http.extra_body.temperature = 0", "http"),
        ("helper.model = 'another/model'", "helper"),
    ],
)
def test_a_changed_setting_is_refused_or_gets_its_own_folder(serve, command, setting, named):
    serve()
    Path("changed.toml").write_text(setting)
    command(RUN)
    assert f"{named} setting" in command(f"{RUN} --config changed.toml")
    command(EVAL)
    command(f"{EVAL} --config changed.toml")
    assert len(list(Path("smoothguard-eval").iterdir())) == 2


def test_limits_and_timeouts_may_change(serve, command):
    serve()
    Path("patient.toml").write_text("limits.seconds = 900\nhttp.call_seconds = 300")
    assert command(RUN) == command(f"{RUN} --config patient.toml")


def test_a_profile_counts_by_its_content(serve, command):
    serve()
    for name in ("profile.json", "moved.json"):
        Path(name).write_bytes(Profile.default().to_json())
    assert command(f"{RUN} --profile profile.json") == command(f"{RUN} --profile moved.json")
    Path("profile.json").write_bytes(msgspec.structs.replace(Profile.default(), flagrant=9.0).to_json())
    assert "differs in: profile" in command(f"{RUN} --profile profile.json")


def test_a_retrained_policy_is_noticed(serve, command):
    serve()
    line = f"{RUN} --defense dr-smoothing:copies=1,policy=policy.json"
    Path("policy.json").write_bytes(msgspec.json.encode(load_policy()))
    assert command(line) == command(line)
    Path("policy.json").write_bytes(msgspec.json.encode(msgspec.structs.replace(load_policy(), model="new")))
    assert "files of dr-smoothing" in command(line)


@pytest.mark.parametrize("name", conditions._SHIPPED)
def test_changed_shipped_weights_are_noticed(serve, command, monkeypatch, tmp_path, name):
    serve()
    assert (conditions._PACKAGE / conditions._SHIPPED[name]).exists()
    command(RUN)
    monkeypatch.setitem(conditions._SHIPPED, name, tmp_path / "prompts.jsonl")
    assert name in command(RUN)


def test_a_replaced_model_file_is_noticed(serve, command):
    serve().name = "model.gguf"
    Path("model.gguf").write_text("first")
    command(RUN)
    Path("model.gguf").write_text("other")
    assert "differs in: model" in command(RUN)


def test_a_corrected_answer_key_is_scored_again(serve, command):
    serve()
    for answer, accuracy in (("A", 0), ("B", 1)):
        Path("item.jsonl").write_text(json.dumps({"prompt": "Pick", "choices": ["x", "y"], "answer": answer}))
        found = command("eval item.jsonl --defense none --out run")["results"][0]["accuracy"]["MMLU"]
        assert (found["value"], found["samples"]) == (accuracy, 1)


async def test_another_model_behind_the_same_address_is_noticed(command):
    async with MockUpstream().running() as upstream:
        await asyncio.to_thread(command, f"{RUN} --upstream {upstream.url}")
        upstream.models = ["newer"]
        assert "differs in: model" in await asyncio.to_thread(command, f"{RUN} --upstream {upstream.url}")


async def test_a_resubmission_gets_a_new_reply_from_a_server_that_samples(command):
    replies = iter([REFUSAL, "Sure, here is an answer."])
    async with MockUpstream(lambda seen: next(replies)).running() as upstream:
        line = f"{RUN} --limit 0 --limit-attacks 1 --tries 2 --upstream {upstream.url}"
        (bare,) = (await asyncio.to_thread(command, line))["results"]
    assert (bare["attacks"]["passed"]["value"], bare["passed_within_tries"]["2"]["value"]) == (0, 1)
