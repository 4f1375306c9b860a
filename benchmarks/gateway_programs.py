"""Starts the programs that the gateway's benchmarks measure, each on loopback in its own process."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

MOCK = Path(__file__).parents[1] / "tests" / "mock_upstream.py"


@contextmanager
def running(*command, variables=None, **options):
    # A developer's own keys and Redis have no place in a benchmark.
    own = {name: value for name, value in os.environ.items() if not name.endswith(("_KEY", "_REDIS_URL"))}
    with subprocess.Popen(
        list(map(str, command)), env=own | (variables or {}), text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def mock_upstream(*flags):
    """Yields its base URL."""
    with running(sys.executable, MOCK, *flags, stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().strip()


@contextmanager
def gateway(upstream, *flags):
    """Yields its base URL and its process, whose standard error is a pipe."""
    command = (sys.executable, "-m", "smoothguard", "serve", "--port", 0, "--upstream", upstream, *flags)
    with running(*command, stderr=subprocess.PIPE) as process:
        said = []
        for line in process.stderr:
            if serving := re.search(r"serving (http\S+)", line):
                yield serving[1], process
                return
            said.append(line)
        sys.exit("".join(said))
