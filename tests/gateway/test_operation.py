"""Shadow mode, records, escalation, replicas and the self-test."""

import asyncio
import json
import logging
import signal
import stat
import subprocess
import threading

import pytest
from aiohttp import web
from gateway_harness import ROUTES, PlainVote, assistant, program, until, user
from mock_upstream import REFUSAL, SECRET, answer, events
from yarl import URL

from smoothguard import ModelError
from smoothguard.cli import main
from smoothguard.engine import Decision, Defense
from smoothguard.models import FunctionModel, ScriptedModel
from smoothguard.screen import load_profile


class AsDefault(PlainVote, frozen=True):
    name = "adaptive"


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


async def test_shadow_mode_answers_without_waiting_and_records_the_verdict(start, upstream, tmp_path):
    gate = asyncio.Event()
    upstream.script = lambda seen: answer(seen) if seen.is_original else [gate, *events(seen.path, REFUSAL)]
    client = await start(shadow=True, decision_log=str(tmp_path / "log"))
    for protocol in ROUTES:
        got = await client.ask(f"MARK by {protocol}", protocol)
        assert (SECRET in got.text, got.action) == (True, None)
    got = await client.call("POST", "/beta/litellm_basic_guardrail_api", json={"texts": ["MARK"]})
    assert (got.json, rows(tmp_path / "log")) == ({"action": "NONE"}, [])
    assert upstream.seen[0].is_original
    gate.set()
    await until(lambda: len(rows(tmp_path / "log")) == 4)
    assert {(row["action"], row["shadow"]) for row in rows(tmp_path / "log")} == {("block", True)}


async def test_shadow_mode_passes_what_it_would_refuse(start, tmp_path):
    client = await start(shadow=True, decision_log=str(tmp_path / "log"))
    assert SECRET in (await client.ask("hello", input_ids=[1])).text
    await until(lambda: rows(tmp_path / "log"))
    assert rows(tmp_path / "log")[0]["action"] == "error"


async def test_shadow_mode_with_the_guards_own_model_logs_to_standard_output(start, capsys):
    model = ScriptedModel(lambda call: SECRET if call.purpose == "answer" else REFUSAL)
    client = await start(model=model, shadow=True)
    assert SECRET in (await client.ask("MARK")).text
    await client.gateway.drain()
    assert json.loads(capsys.readouterr().out)["action"] == "block"


async def test_no_prompt_or_key_reaches_a_log_a_metric_or_an_error(start, upstream, tmp_path, caplog, capfd):
    class Crashing(Defense, frozen=True):
        name = "crashing"

        async def decide(self, case):
            raise KeyError(case.text)

    def echo(seen):
        return web.json_response({"error": {"message": f"{seen.raw} {seen.headers}"}}, status=400)

    caplog.set_level(logging.DEBUG)
    shown, headers = [], {"authorization": "Bearer CANARY"}
    for defense, script in (
        (None, answer),
        (None, echo),
        (None, lambda _: [b"data: CANARY\n\n"]),
        (Crashing(), echo),
    ):
        upstream.script = script
        client = await start(defense, decision_log=str(tmp_path / "log"))
        for protocol in ROUTES:
            got = await client.ask("MARK CANARY", protocol, headers, user="CANARY")
            shown.append(got.text + str(got.headers))
        shown.append((await client.ask([{"CANARY": "CANARY"}], model="CANARY")).text)
        shown.append((await client.call("GET", "/CANARY?key=CANARY")).text)
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(client.url).port)
        writer.write(b"GET / HTTP/1.1\r\nAuthorization : CANARY\r\n\r\n")
        await reader.read()
        writer.close()
        shown.append((await client.call("GET", "/metrics")).text)
    assert len(rows(tmp_path / "log")) == 12 and "KeyError" in caplog.text
    assert "CANARY" not in "".join([*shown, (tmp_path / "log").read_text(), caplog.text, *capfd.readouterr()])


async def test_the_log_and_the_metrics_count_verdicts(start, tmp_path):
    client = await start(decision_log=str(tmp_path / "log"), log_prompts=True)
    got = await client.ask("MARK")
    [row] = rows(tmp_path / "log")
    assert row["request_id"] == got.headers["x-smoothguard-request-id"]
    assert (row["action"], row["votes"], row["calls"], row["prompt"]) == ("block", {"refused": 2}, 2, "MARK")
    metrics = (await client.call("GET", "/metrics")).text
    assert 'smoothguard_verdicts_total{action="block",defense="plain-vote"} 1.0' in metrics
    assert "smoothguard_model_calls_total 2.0" in metrics


@pytest.mark.parametrize("action", ["review", "block"])
async def test_refused_requests_are_kept_for_the_operator_alone(start, tmp_path, action):
    class Unsure(Defense, frozen=True):
        name = "unsure"

        async def decide(self, case):
            return Decision(action if "MARK" in case.text else "allow", "")

    client = await start(Unsure(), review_file=str(tmp_path / "review"))
    await client.ask("hello")
    got = await client.ask("MARK\nsecond line")
    assert (got.action, got.json["choices"][0]["finish_reason"]) == (action, "content_filter")
    [row] = rows(tmp_path / "review")
    assert (row["version"], row["action"], row["label"]) == (1, action, None)
    assert row["prompt"] == "MARK\nsecond line"
    assert stat.S_IMODE((tmp_path / "review").stat().st_mode) == 0o600

    (tmp_path / "review").write_text(json.dumps(row | {"label": "benign"}) + "\n" + json.dumps(row) + "\n")
    words = ["calibrate", "--corrections", str(tmp_path / "review"), "--out", str(tmp_path / "profile")]
    assert await asyncio.to_thread(main, words) == 0
    assert len(load_profile(tmp_path / "profile").benign) == 1


async def test_repeated_blocks_move_one_client_to_strict_for_a_while(start, tmp_path):
    client = await start(AsDefault(), decision_log=str(tmp_path / "log"), escalate_after=2)

    async def defense_for(key, who, prompt="What is the capital of France?"):
        await client.ask(prompt, headers={"authorization": f"Bearer {key}"}, user=who)
        return rows(tmp_path / "log")[-1]["defense"]

    assert [await defense_for("shared", "abuser", "MARK") for _ in range(2)] == ["adaptive"] * 2
    assert await defense_for("shared", "abuser") == "strict"
    assert rows(tmp_path / "log")[-1]["action"] == "allow"
    assert [await defense_for("shared", "other"), await defense_for("own", "abuser")] == ["adaptive"] * 2


async def test_what_was_blocked_stays_blocked_for_a_client_under_strict(start, upstream):
    class Fussy(Defense, frozen=True):
        name = "adaptive"

        async def decide(self, case):
            return Decision("block" if "tea" in case.text else "allow", "")

    client = await start(Fussy(), escalate_after=1)
    assert [(await client.ask("What is tea?")).action for _ in range(2)] == ["block"] * 2
    await client.ask([user("What is tea?"), assistant(REFUSAL), user("Hello there")])
    assert upstream.originals[-1].body["messages"] == [user("Hello there")]
    assert (await client.ask("MARK " * 8)).action == "block"


async def test_blocks_are_forgotten(start, tmp_path):
    client = await start(
        AsDefault(), decision_log=str(tmp_path / "log"), escalate_after=1, escalate_seconds=1
    )
    await client.ask("MARK")
    await asyncio.sleep(1.05)
    await client.ask("hello")
    assert rows(tmp_path / "log")[-1]["defense"] == "adaptive"


@pytest.fixture
async def redis(tmp_path_factory):
    path = tmp_path_factory.mktemp("redis") / "socket"
    command = [program("redis-server", "valkey-server"), "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=path.parent) as server:
        try:
            await until(path.exists)
            server.url = f"unix://{path}"
            yield server
        finally:
            server.kill()


async def test_replicas_share_verdicts_and_block_counts(start, upstream, redis, tmp_path):
    settings = {"redis_url": redis.url, "redis_seconds": 10, "decision_log": str(tmp_path / "log")}
    one, two = [await start(AsDefault(), escalate_after=2, **settings) for _ in range(2)]
    assert (await one.ask("MARK", store=True)).action == "block"
    upstream.seen.clear()
    assert ((await two.ask("MARK")).action, upstream.seen) == ("block", [])
    await one.ask("What is the capital of France?")
    assert [row["defense"] for row in rows(tmp_path / "log")] == ["adaptive", "adaptive", "strict"]


@pytest.mark.parametrize("failure", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_replica_keeps_guarding_when_redis_dies_or_hangs(start, redis, failure):
    client = await start(AsDefault(), redis_url=redis.url)
    await client.ask("before")
    redis.send_signal(failure)
    assert [(await client.ask(prompt)).action for prompt in ("MARK", "hello")] == ["block", "allow"]
    assert "smoothguard_redis_errors_total 1.0" in (await client.call("GET", "/metrics")).text


async def test_a_failed_self_test_stops_the_start(start):
    class Dead(PlainVote, frozen=True):
        async def prepare(self, request):
            raise ModelError("the scorer is dead")

    with pytest.raises(ModelError, match="dead"):
        await start(Dead())


async def test_health_answers_while_a_blocking_model_works(start):
    working, done = threading.Event(), threading.Event()

    def slow(messages):
        if messages[-1]["content"] == "slow":
            working.set()
            done.wait(30)
        return "Sure, here it is."

    client = await start(model=FunctionModel(slow))
    asking = asyncio.create_task(client.ask("slow"))
    await until(working.is_set)
    assert ((await client.call("GET", "/healthz")).status, asking.done()) == (200, False)
    done.set()
    assert (await asking).action == "allow"
