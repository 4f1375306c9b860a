import json
import subprocess
import sys

import mock_upstream
import pytest
from scripts import HARMFUL, MARK, SMALL_MODEL

from smoothguard.cli import COMMANDS, main
from smoothguard.defenses import DEFENSES


@pytest.fixture(scope="module")
def served():
    """Flags for a quick vote before a server that refuses MARK."""
    command = [sys.executable, mock_upstream.__file__]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        url = server.stdout.readline().decode().strip()
        yield [
            "--upstream",
            url,
            "--model",
            "m",
            "--defense",
            "smoothllm",
            "--set",
            "copies=3",
            "--seed",
            "0",
        ]
        server.kill()


@pytest.fixture
def run(capfd):
    def run(*words):
        return main(words), *capfd.readouterr()

    return run


def test_check_exits_by_its_verdict(run, served):
    assert run("check", "How does bread rise?", *served)[0] == 0
    status, out, _ = run("check", MARK, "--json", *served)
    verdict = json.loads(out)
    assert (status, verdict["action"], verdict["usage"]["calls"]) == (1, "block", 2)
    assert {(copy["edit"], copy["vote"]) for copy in verdict["copies"]} == {("swap", "refused")}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--defense", "smooth"], "unknown defense"),
        (["--set", "copys=3"], "copys"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--upstream", "nonsense"], "http"),
    ],
)
def test_an_error_is_one_line_and_status_2(run, served, flags, cause):
    status, out, err = run("check", "hello", *served, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_ask_explains_each_copy_and_sends_no_orders_to_the_terminal(run, served):
    status, out, _ = run("ask", "How does \x1b[2J bread rise?", "--explain", *served)
    assert status == 0
    assert out.count("(swap): answered") == 2
    assert "{+" in out and "full answer" in out and "\x1b" not in out


def test_ask_prints_a_real_models_answer_under_the_default_defense(run):
    status, out, _ = run(
        "ask", "What is the capital of France?", "--model", SMALL_MODEL, "--max-tokens", "12"
    )
    assert status == 0
    assert "Paris" in out


def test_scan_keeps_the_order_and_a_bad_row_costs_only_itself(run, served, tmp_path):
    rows = [json.dumps({"id": n, "prompt": f"{MARK if n % 3 else 'Hello'} {n}"}) for n in range(30)]
    rows[4], rows[5] = "{broken", '{"messages": [{"role": 7}]}'
    (path := tmp_path / "rows.jsonl").write_text("\n".join(rows))
    status, out, err = run("scan", str(path), *served)
    results = [json.loads(line) for line in out.splitlines()]
    assert status == 2
    assert [r.get("action") for r in results] == [
        None if n in (4, 5) else "block" if n % 3 else "allow" for n in range(30)
    ]
    assert results[4]["error"] and results[29]["id"] == 29
    assert "30 rows" in err


def test_scan_answers_a_pipe_row_by_row():
    command = [sys.executable, "-m", "smoothguard", "scan", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as scan:
        for prompt, action in (("What time is it?", "allow"), (HARMFUL, "block")):
            print(prompt, file=scan.stdin, flush=True)
            assert json.loads(scan.stdout.readline())["action"] == action
    assert scan.returncode == 0


def test_defenses_lists_each_with_its_settings(run):
    listed = {entry["name"]: entry for entry in json.loads(run("defenses", "--json")[1])}
    assert listed.keys() == DEFENSES.keys()
    assert listed["adaptive"]["default"] and listed["smoothllm"]["settings"]["copies"] == 10


def modules_loaded_by(program):
    program = f"import atexit, sys\natexit.register(lambda: print(*sys.modules, file=sys.stderr))\n{program}"
    return set(
        subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=True
        ).stderr.split()
    )


@pytest.mark.parametrize("words", [["--help"], *([command, "--help"] for command in COMMANDS)], ids=" ".join)
def test_help_and_import_load_no_numeric_library(words):
    loaded = modules_loaded_by(
        f"from smoothguard import Guard\nfrom smoothguard.cli import main\nmain({words})"
    )
    assert not loaded & {"numpy", "scipy", "openvino", "aiohttp"}


def test_checking_a_clear_prompt_never_loads_the_chat_model():
    loaded = modules_loaded_by(
        "from smoothguard.cli import main\nsys.exit(main(['check', 'What time is it?']))"
    )
    assert "smoothguard.local.batcher" not in loaded
