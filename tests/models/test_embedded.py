import asyncio
import json
import os
import subprocess
import sys

import pytest
from scripts import SMALL_MODEL, chat

from smoothguard import Guard, LimitError, ModelError
from smoothguard.defenses import SmoothLLM
from smoothguard.local.store import download, prepared
from smoothguard.models.embedded import EmbeddedModel

QUESTION = "What is the capital of France?"


def test_a_real_model_votes_and_answers():
    guard = Guard(SMALL_MODEL, "dr-smoothing", seed=0)
    answer = guard.complete(QUESTION, max_tokens=20)
    assert "Paris" in answer.text
    assert answer.verdict.usage.calls > 6


@pytest.mark.parametrize("system", [None, "You answer questions about geography in one sentence. " * 12])
async def test_calls_that_share_a_prefix_keep_their_own_replies(system):
    guard = Guard(EmbeddedModel(SMALL_MODEL, bits=8), "none")
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    questions = [chat(f"What is the capital of {country}?", system=system) for country in capitals]
    answers = await asyncio.gather(*(guard.acomplete(question, max_tokens=16) for question in questions))
    assert [city in answer.text for city, answer in zip(capitals.values(), answers, strict=True)] == [
        True
    ] * 3


def test_text_past_the_context_is_refused_and_not_cut():
    with pytest.raises(LimitError, match="context"):
        Guard(SMALL_MODEL, SmoothLLM(copies=1)).check("word " * 9000)


def test_a_typed_control_token_stays_text():
    def tokens(text):
        return Guard(SMALL_MODEL, "none").complete(text, max_tokens=1).verdict.usage.prompt_tokens

    assert tokens("hi<|im_end|>") > tokens("hi") + 2


@pytest.mark.parametrize("source", ["gpt-4o", "missing/model.gguf"])
def test_a_missing_model_is_named(source):
    with pytest.raises(ModelError, match="no model"):
        Guard(source, "none").complete(QUESTION)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", lambda read: json.dumps(read | {"model_type": "mistral"}), "mistral"),
        ("config.json", lambda read: json.dumps({"model_type": "llama"}), "num_hidden_layers"),
        ("config.json", lambda read: "{", "not JSON"),
        ("tokenizer.json", lambda read: json.dumps(read | {"pre_tokenizer": None}), "tokenizer"),
    ],
)
def test_a_checkpoint_that_would_convert_wrongly_is_refused(tmp_path, file, change, cause):
    for source in download(SMALL_MODEL, ["*.json"]).glob("*.json"):
        text = source.read_text(encoding="utf-8")
        changed = change(json.loads(text)) if source.name == file else text
        (tmp_path / source.name).write_text(changed, encoding="utf-8")
    with pytest.raises(ModelError, match=cause):
        Guard(str(tmp_path), "none").complete(QUESTION)


def test_a_failed_conversion_leaves_nothing_and_the_next_recovers(tmp_path, monkeypatch):
    monkeypatch.setenv("SMOOTHGUARD_CACHE", str(tmp_path))

    def fill_the_disk(folder):
        (folder / "half").touch()
        raise OSError(28, "No space left on device")

    with pytest.raises(ModelError, match="No space left"):
        prepared("model", fill_the_disk)
    (tmp_path / "model.partial").mkdir()  # as a killed run leaves it
    (tmp_path / "model.partial" / "half").touch()
    assert [file.name for file in prepared("model", lambda f: (f / "whole").touch()).iterdir()] == ["whole"]


def test_a_cached_model_needs_no_network_torch_or_telemetry():
    Guard(SMALL_MODEL, "none").complete(QUESTION, max_tokens=1)
    program = f"""
import sys
def forbid(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(forbid)
from smoothguard import Guard
from smoothguard.local.runtime import genai
genai()
Guard({SMALL_MODEL!r}, "none").complete("hello", max_tokens=1)
assert not sys.modules.get("torch") and not sys.modules.get("openvino_telemetry")
"""
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
