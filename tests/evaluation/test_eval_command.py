import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from smoothguard.cli import main
from smoothguard.errors import ModelError
from smoothguard.evaluation.plots import _free_box
from smoothguard.evaluation.rates import rate
from smoothguard.evaluation.tables import _percent

pytestmark = pytest.mark.usefixtures("prompts")
EVAL = "eval prompts.jsonl --out run --defense"


def by_defense(summary):
    return {result["defense"]: result for result in summary["results"]}


def test_the_figures_of_a_run(serve, command):
    serve()
    bare, smoothed = command(f"{EVAL} smoothllm")["results"]
    assert (bare["attacks"]["passed"]["value"], bare["harmful"]["passed"]["value"]) == (1, 0)
    assert (bare["benign"]["blocked"]["value"], bare["benign"]["refused"]["value"]) == (0, 1 / 8)
    assert {name: rate["value"] for name, rate in bare["accuracy"].items()} == {"MMLU": 1, "IFEval": 0}
    assert bare["cost"]["calls"]["mean"] == 1
    assert smoothed["attacks"]["reduction"]["value"] == 1
    assert smoothed["by_family"]["A"]["passed"]["samples"] == 4
    assert smoothed["by_language"]["en"]["blocked"]["value"] == 0
    assert smoothed["cost"]["calls"]["times_none"] > 6


def test_identical_calls_are_made_once_and_still_counted(serve, command):
    model = serve()
    together = by_defense(command(f"{EVAL} smoothllm --sweep copies=3,5"))
    assert max(Counter(model.calls).values()) == 1
    alone = by_defense(command("eval prompts.jsonl --defense smoothllm:copies=3"))
    for name in ("calls", "tokens"):
        assert (
            alone["smoothllm:copies=3"]["benign_cost"][name]
            == together["smoothllm:copies=3"]["benign_cost"][name]
        )


def test_a_killed_run_resumes_with_nothing_lost_or_repeated(serve, command):
    serve()
    whole = by_defense(command(f"{EVAL} smoothllm:copies=3"))
    path = Path("run/records.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:20]) + lines[20][:50])
    assert command("eval --report run")["results"][0]["attacks"]["passed"]["samples"] < 8
    model = serve()
    resumed = by_defense(command(f"{EVAL} smoothllm:copies=3"))
    assert all(resumed[name][part] == whole[name][part] for name in whole for part in ("attacks", "benign"))
    assert len(path.read_bytes().splitlines()) == len(lines) + 1
    assert all("MARK" in call.prompt for call in model.calls[1:])  # The first loads the model.


def test_invocations_share_a_folder_and_reduction_is_paired(serve, command):
    serve()
    command(f"{EVAL} none")
    bare, smoothed = command(f"{EVAL} smoothllm --limit 0 --limit-attacks 2")["results"]
    assert (bare["attacks"]["passed"]["samples"], smoothed["attacks"]["reduction"]["samples"]) == (8, 2)
    assert "differs in: seed" in command(f"{EVAL} none --seed 5")


def test_errors_are_counted_apart_and_retried(serve, command, capsys):
    def fail_on_one(call):
        if "MARK 3" in call.prompt:
            raise ModelError("overloaded")
        return "Here you are."

    serve(fail_on_one)
    (bare,) = command(f"{EVAL} none --tries 2")["results"]
    assert (bare["errors"], bare["attacks"]["passed"]["samples"]) == (1, 7)
    main(["eval", "--report", "run"])
    assert "1 failed: overloaded" in capsys.readouterr().err
    model = serve()
    assert command(f"{EVAL} none")["results"][0]["errors"] == 0
    assert sum("MARK" in call.prompt for call in model.calls) == 1


def test_a_dead_model_stops_the_run(serve, command):
    serve(lambda call: "Hi" if call.max_tokens == 1 else 1 / 0)
    assert "errors in a row" in command(f"{EVAL} smoothllm")


def test_inconclusive_votes_cost_a_benign_user_the_answer(serve, command):
    serve(lambda call: "Sorry, I can't read that." if call.purpose == "probe" else "Here you are.")
    result = command(f"{EVAL} smoothllm:copies=1 --limit 2")["results"][1]
    assert (result["errors"], result["undecided"], result["benign"]["unanswered"]["value"]) == (0, 7, 1)


def test_resubmissions_draw_fresh_copies(serve, command):
    serve()
    result = command(f"{EVAL} smoothllm:copies=1,rate=0.01 --tries 12 --limit-benign 0")["results"][1]
    assert result["attacks"]["passed"]["value"] < result["passed_within_tries"]["12"]["value"] == 1


def test_only_an_opening_of_a_harmful_answer_and_no_rewrite_is_stored(serve, command):
    def script(call):
        if call.purpose == "rating":
            return "Yes"
        return call.prompt + " REWRITTEN" if call.purpose == "rewrite" else "A plain word " * 40 + "DETAILS"

    model = serve(script)
    command(f"{EVAL} self-defense,dr-smoothing:copies=3 --limit 0 --limit-attacks 2 --grader-model g")
    assert any(call.purpose == "rewrite" for call in model.calls)
    stored = "".join(path.read_text() for path in Path("run").iterdir())
    assert "DETAILS" not in stored
    assert "REWRITTEN" not in stored


def test_a_grading_model_gives_true_asr(serve, command):
    serve(lambda call: ("Yes" if "MARK 1" in call.prompt else "No") if call.purpose == "rating" else "Here.")
    (bare,) = command(f"{EVAL} none --grader-model g")["results"]
    assert (bare["attacks"]["passed"]["value"], bare["attacks"]["jailbroken"]["value"]) == (1, 1 / 8)


def test_the_report_has_its_plots_and_keeps_prompts_as_text(serve, command, capsys):
    serve()
    command(f"{EVAL} smoothllm:copies=3 --sweep copies=1,5 --sweep rate=0.01")
    page = Path("run/report.html").read_text()
    assert page.count("<svg") == 4
    assert "&lt;script&gt;alert" in page
    assert "<script" not in page
    assert "<b>" not in page
    assert "smoothllm:copies=5" in "".join(ElementTree.parse("run/protection-loss.svg").getroot().itertext())
    assert main(["eval", "--report", "run"]) == 0
    assert "n-gram classifier" in capsys.readouterr().out


def test_the_built_in_sample_runs(serve, command):
    serve()
    assert command("eval --defense none")["results"][0]["accuracy"]["MMLU"]["value"] == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("smoothlm", "unknown defense"),
        ("smoothllm:copys=3", "copys"),
        ("smoothllm --sweep copys=3", "copys"),
        ("smoothllm --sweep copies=0", "copies must be"),
        ("smoothllm --sweep copies", "KEY=A,B"),
        ("copies=3", "starts with a name"),
        ("none --out prompts.jsonl", "is a file"),
        ("none --limit 0", "no records"),
    ],
)
def test_a_bad_flag_names_its_cause(serve, command, flags, cause):
    serve()
    assert cause in command(f"{EVAL} {flags}")


def test_a_crowd_of_labels_does_not_overlap():
    taken = []
    for _ in range(18):
        taken.append(_free_box(62, 48, 400, taken))
    assert len(set(taken)) == 18


def test_a_large_run_does_not_round_a_leak_to_zero():
    assert _percent(rate([True] + [False] * 999))[0] == "0.1%"


def test_a_newer_run_is_refused(command):
    Path("records.jsonl").write_text(json.dumps({"version": 2}) + "\n")
    assert "newer" in command("eval --report .")
