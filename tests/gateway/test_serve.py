"""`smoothguard serve` as an operator runs it."""

import asyncio
import re
import signal
import socket
import sys

import aiohttp
import pytest
from gateway_harness import Client
from mock_upstream import events

from smoothguard.cli import main

UPSTREAM = ["--upstream", "http://127.0.0.1:9/v1"]


@pytest.mark.parametrize(
    ("flags", "variables", "complaint"),
    [
        ([], [], None),
        (["--host", "0.0.0.0"], [], "serves the embedded model needs SMOOTHGUARD_API_KEY"),
        (["--host", "0.0.0.0", *UPSTREAM], [], None),
        (["--host", "::", *UPSTREAM], ["SMOOTHGUARD_UPSTREAM_KEY"], "holds an upstream key"),
        (["--host", "", *UPSTREAM], ["OPENAI_API_KEY"], "holds an upstream key"),
        (["--host", "0.0.0.0", *UPSTREAM], ["SMOOTHGUARD_HELPER_KEY"], "holds an upstream key"),
        (["--host", "0.0.0.0", *UPSTREAM], ["SMOOTHGUARD_UPSTREAM_KEY", "SMOOTHGUARD_API_KEY"], None),
        (["--upstream", "localhost:8080"], [], "base URL"),
        (["--workers", "0"], [], "--workers"),
        (["--port", "70000"], [], "--port"),
        (["--review-file", "no/such/folder"], [], "cannot write to no/such/folder"),
        ([], ["SMOOTHGUARD_REDIS_URL"], "Redis URL"),
    ],
)
def test_the_configuration_is_checked_offline(monkeypatch, capsys, flags, variables, complaint):
    for name in variables:
        monkeypatch.setenv(name, "CANARY")
    assert main(["serve", "--check", *flags]) == (2 if complaint else 0)
    error = capsys.readouterr().err
    assert (complaint or "") in error and "CANARY" not in error


def test_a_busy_port_is_one_clear_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1]), *UPSTREAM]) == 2
    assert "cannot listen" in capsys.readouterr().err


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_shutdown_lets_a_stream_finish(upstream, workers):
    flags = ["--upstream", upstream.url, "--defense", "none", "--port", "0", "--workers", workers]
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "smoothguard", "serve", *flags, stderr=asyncio.subprocess.PIPE
    )
    try:
        async with asyncio.timeout(90), aiohttp.ClientSession(headers={"connection": "close"}) as session:
            url = re.search(r"http://[\d.:]+", (await process.stderr.readline()).decode())[0]
            client = Client(url, session, None)
            await asyncio.gather(*(client.ask("hello") for _ in range(20)))
            assert 'route="chat",status="200"} 20.0' in (await client.call("GET", "/metrics")).text

            gate, (first, *rest) = asyncio.Event(), events("", "one two")
            upstream.script = lambda _: [first, gate, *rest]
            async with client.open("hello", stream=True) as response:
                process.send_signal(signal.SIGTERM)
                with pytest.raises(aiohttp.ClientConnectionError):
                    while True:
                        await client.call("GET", "/readyz")
                gate.set()
                assert await response.read() == b"".join([first, *rest])
            assert (await process.wait(), await process.stderr.read()) == (0, b"")
    finally:
        if process.returncode is None:
            process.kill()
