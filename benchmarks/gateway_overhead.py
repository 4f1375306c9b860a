"""Requests per second and added latency: `--defense none` against LiteLLM's proxy, one worker each.

Both stand before the same instant upstream. It needs `wrk` on PATH.
"""

import argparse
import json
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gateway_programs import gateway, mock_upstream, running

KEY = f"sk-{secrets.token_hex(32)}"
BODY = json.dumps({"model": "m", "messages": [{"role": "user", "content": "What is the capital of France?"}]})
WRK_SCRIPT = f"""
wrk.method = "POST"
wrk.body = [==[{BODY}]==]
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer {KEY}"
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@contextmanager
def litellm_proxy(program, upstream, folder):
    route = {"model": "openai/m", "api_base": upstream, "api_key": "unused"}
    config = {
        "model_list": [{"model_name": "m", "litellm_params": route}],
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    flags = (
        "--config",
        folder / "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--telemetry",
        "False",
    )
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running(program, *flags, variables=variables, **quiet) as process:
        while process.poll() is None:
            with suppress(OSError):
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health/liveliness").close()
                break
            time.sleep(0.5)
        else:
            sys.exit(f"{program} did not start")
        yield f"http://127.0.0.1:{port}/v1"


def load(url, script, connections, seconds):
    """Requests per second, and the median latency in milliseconds."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script]
    output = subprocess.check_output([*command, f"{url}/chat/completions"], text=True)
    rate, median, errors = map(float, output.splitlines()[-1].split())
    if errors:
        sys.exit(f"{errors:.0f} requests to {url} failed")
    return rate, median


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm", help="the path of LiteLLM's executable")
    parser.add_argument("--seconds", type=int, default=3, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--connections", type=int, default=32)
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        script = folder / "post.lua"
        script.write_text(WRK_SCRIPT)
        urls = {"direct": (upstream := stack.enter_context(mock_upstream()))}
        urls["smoothguard"], _ = stack.enter_context(gateway(upstream, "--defense", "none"))
        urls["LiteLLM"] = stack.enter_context(litellm_proxy(args.litellm, upstream, folder))
        for name, url in urls.items():
            # LiteLLM loads much of itself during its first requests.
            load(url, script, args.connections, 8 if name == "LiteLLM" else 1)
        time.sleep(1)
        rounds = {name: [] for name in urls}
        for _ in range(args.rounds):
            for name, url in urls.items():
                latency = load(url, script, 1, max(1, args.seconds - 1))[1]
                rounds[name].append((load(url, script, args.connections, args.seconds)[0], latency))
                time.sleep(0.5)  # Lets its last requests end before the next program is measured.
    rate = {name: statistics.median(pair[0] for pair in pairs) for name, pairs in rounds.items()}
    latency = {name: statistics.median(pair[1] for pair in pairs) for name, pairs in rounds.items()}
    added = {name: latency[name] - latency["direct"] for name in urls}
    print(f"{'':12} {f'requests/s at {args.connections}':>18} {'median ms at 1':>15} {'added ms':>9}")
    for name in urls:
        print(f"{name:12} {rate[name]:18.0f} {latency[name]:15.3f} {added[name]:9.3f}")
    print(f"requests/s: {rate['smoothguard'] / rate['LiteLLM']:.1f} times LiteLLM's (target: at least 10)")
    print(f"added latency: {added['smoothguard'] / added['LiteLLM']:.3f} of LiteLLM's (target: at most 0.2)")


if __name__ == "__main__":
    main()
