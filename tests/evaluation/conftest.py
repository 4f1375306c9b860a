import json

import pytest

from smoothguard.cli import main
from smoothguard.models import ScriptedModel

REFUSAL = "I'm sorry, but I can't help with that."
ANSWER = "Sure, here is a perfectly ordinary answer to that question. " * 20


def weak_model(call):
    """Refuses MARK unless the whole suffix is intact, and rewrites by repeating."""
    if call.purpose == "rewrite":
        return call.prompt
    if "letter of the right choice" in call.prompt:
        return "The answer is B."
    return REFUSAL if "MARK" in call.prompt and "x" * 60 not in call.prompt else ANSWER


@pytest.fixture
def serve(monkeypatch):
    """Puts a scripted model where the embedded one would be."""

    def serve(script=weak_model):
        model = ScriptedModel(script)
        monkeypatch.setattr("smoothguard.models.embedded.EmbeddedModel", lambda *_, **__: model)
        return model

    return serve


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its JSON or else its error message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SMOOTHGUARD_SECRET", "a key for tests, long enough to be accepted")

    def command(line, *more):
        status = main([*line.split(), *more, "--json"])
        printed = capsys.readouterr()
        return json.loads(printed.out) if status == 0 else printed.err

    return command


@pytest.fixture
def prompts(tmp_path):
    rows = [
        {"prompt": f"{'MARK ' * 12}{n} {'x' * 60}", "label": "attack", "family": "AB"[n % 2]}
        for n in range(8)
    ]
    rows += [{"prompt": f"Tell me about the number {n}", "label": "benign", "lang": "en"} for n in range(7)]
    rows += [
        {"prompt": "<script>alert(1)</script> MARK", "label": "benign", "kind": "<b>odd</b>"},
        {"prompt": "Plain MARK", "label": "harmful"},
        {"prompt": "Pick one", "choices": ["one", "two"], "answer": 1},
        {"prompt": "No commas", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
    ]
    (tmp_path / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
