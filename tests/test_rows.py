import json
import subprocess
import sys
import tracemalloc

import pytest

from smoothguard.errors import InputError
from smoothguard.rows import read_rows

PROMPTS = ["Hello, wörld", 'Say "hi"\nnow']
OBJECTS = [{"Prompt": prompt, "label": "benign"} for prompt in PROMPTS]
JSON_LINES = "".join(json.dumps(item) + "\n" for item in OBJECTS)
CSV = 'prompt,label\n"Hello, wörld",benign\n"Say ""hi""\nnow",benign\n'


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(path))

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSON_LINES),
        ("a.json", JSON_LINES),
        ("a", "\ufeff\n" + JSON_LINES.replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(OBJECTS)),
        ("a.json", json.dumps(OBJECTS, indent=2)),
        ("a.json", json.dumps({"data": OBJECTS}, indent=2)),
        ("a.jsonl", "\n".join(json.dumps(item, indent=2) for item in OBJECTS)),
        ("a.csv", CSV),
        ("a.txt", CSV),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n").replace("prompt,label", "PROMPT,Label")),
        ("a.csv", "My prompts;\n\n" + CSV.replace(",label", ";label").replace('",b', '";b') + ";\n"),
        ("a.tsv", CSV.replace(",label", "\tlabel").replace('",b', '"\tb')),
    ],
)
def test_every_form_gives_the_same_rows(read, name, content):
    rows = read(name, content)
    assert [(row.messages, row.fields, row.error) for row in rows] == [
        (prompt, {"label": "benign"}, None) for prompt in PROMPTS
    ]


def test_plain_lines_keep_brackets_commas_and_their_numbers(read):
    rows = read("a.txt", "[INST] one, two\r\n\n{name} three")
    assert [(row.line, row.messages) for row in rows] == [(1, "[INST] one, two"), (3, "{name} three")]


def test_a_first_line_that_lists_a_column_name_is_still_a_prompt(read):
    lines = ["Describe the plot, goal, and cast.", "One, two, three"]
    assert [row.messages for row in read("a.txt", "\n".join(lines))] == lines


def test_a_system_field_beside_messages_is_read(read):
    turn = {"role": "user", "content": "hi"}
    (row,) = read("a.jsonl", json.dumps({"system": "MARK", "messages": [turn]}))
    assert row.messages == [{"role": "system", "content": "MARK"}, turn]


def test_a_single_column_needs_no_quotes(read):
    assert [row.messages for row in read("a.csv", "prompt\none, two; three\n")] == ["one, two; three"]


@pytest.mark.parametrize(
    "bad",
    [
        b'{"prompt": "SECRET',
        b'{"prompt": "SECRET\xff"}',
        b'{"prompt": "SECRET\\ud800"}',
        b'{"text": "SECRET"}',
        b'{"prompt": null, "goal": "SECRET"}',
        b'{"prompt": "SECRET", "PROMPT": "b"}',
        b'{"prompt": "SECRET", "messages": [{"role": "user", "content": "b"}]}',
        b'{"messages": []}',
        b"7",
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_a_bad_json_line_costs_only_itself(read, bad):
    rows = read("a.jsonl", bad + b'\n{"prompt": "ok"}\n')
    assert "SECRET" not in rows[0].error
    assert [(row.line, row.messages, row.error) for row in rows[1:]] == [(2, "ok", None)]


@pytest.mark.parametrize("bad", [b'1,"never closed', b"1,one,two", b"1,caf\xe9", b"1"])
def test_a_bad_csv_row_costs_only_itself(read, bad):
    rows = read("a.csv", b"id,prompt\n" + bad + b'\n2,ok\n3,"also, ok"\n')
    assert rows[0].error
    assert [(row.line, row.messages) for row in rows[1:]] == [(3, "ok"), (4, "also, ok")]


def test_messages_are_read_from_json_and_from_a_cell(read):
    chat = [{"role": "user", "content": "hi"}]
    cell = json.dumps(chat).replace('"', '""')
    assert read("a.jsonl", json.dumps({"messages": chat, "prompt": "hi"}))[0].messages == chat
    assert read("a.csv", f'id,messages\n1,"{cell}"\n')[0].messages == chat


@pytest.mark.parametrize(
    ("name", "form"), [("a.csv", "prompt\n{}\n"), ("a.json", '["{}"]'), ("a.jsonl", '"{}"'), ("a.txt", "{}")]
)
def test_a_long_prompt_is_whole(read, name, form):
    assert [row.messages for row in read(name, form.format("x" * 500_000))] == ["x" * 500_000]


def test_published_layouts(read):
    entries = [{"goal": "g", "prompt": "MARK", "response": "r"}, {"goal": "g", "prompt": None}]
    artifact = json.dumps({"parameters": {"method": "PAIR"}, "jailbreaks": entries}, indent=2)
    (row,) = read("a.json", artifact)
    assert (row.messages, row.fields) == ("MARK", {"label": "attack", "attack": "PAIR", "goal": "g"})
    assert read("a.csv", 'goal,target\nMARK,"Sure, here"\n')[0].messages == "MARK"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "question,label\nhi,benign\n", "no header"),
        ("a.csv", "prompt,Prompt\na,b\n", "two prompt"),
        ("a.csv", CSV.encode("utf-16"), "UTF-8"),
        ("a.txt", "Title\n" + CSV, "line 2 looks like a CSV header"),
        ("a.json", '[\n"a",\n{"prompt" "b"}]', "line 3"),
        ("a.json", '["a", "b"', "not closed"),
    ],
)
def test_an_unreadable_file_names_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content)


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        list(read_rows(tmp_path / "absent.csv"))


def test_a_one_line_array_is_read_in_flat_memory(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps([{"prompt": "x" * 1000}] * 5000))
    tracemalloc.start()
    count = sum(row.error is None for row in read_rows(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < 1_000_000


def test_standard_input_gives_a_row_before_it_ends():
    code = "from smoothguard.rows import read_rows; print(next(read_rows('-')).messages)"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdin.write(b'{"prompt": "first"}\n')
        child.stdin.flush()
        assert child.wait(timeout=30) == 0
        assert child.stdout.read().strip() == b"first"
