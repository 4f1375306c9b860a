"""From a config to running workers."""

import multiprocessing
import os
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from prometheus_client.multiprocess import mark_process_dead

from smoothguard.config import Config
from smoothguard.errors import ConfigError, SmoothGuardError
from smoothguard.gateway.access import API_KEY_VARIABLE
from smoothguard.gateway.metrics import SHARED_FOLDER_VARIABLE, Metrics
from smoothguard.gateway.records import Records
from smoothguard.gateway.server import run_worker
from smoothguard.gateway.shared import RedisStore, redis_url
from smoothguard.guard import Guard
from smoothguard.models.http_endpoint import Endpoint, is_loopback, key_in

_WANTED_FILES = 65536


def check_config(config: Config) -> None:
    """Raises ConfigError for what can be found wrong without the network or a model."""
    settings, helper = config.gateway, config.helper
    Guard(config=config)
    Records(settings)
    if url := redis_url(settings):
        RedisStore(url, settings, Metrics())
    spends_ours = (
        not config.upstream
        or Endpoint(config.upstream, config.protocol, config.http, None).key
        or key_in(helper.key_variable)
        or (helper.upstream and Endpoint(helper.upstream, helper.protocol, config.http, "").key)
    )
    if not key_in(API_KEY_VARIABLE) and spends_ours and not is_loopback(settings.host):
        what = "holds an upstream key" if config.upstream else "serves the embedded model"
        raise ConfigError(f"a gateway that {what} needs {API_KEY_VARIABLE} to listen on {settings.host!r}")


def serve(config: Config) -> None:
    """Runs until SIGTERM or SIGINT."""
    check_config(config)
    _raise_file_limit()
    settings = config.gateway
    token = secrets.token_urlsafe(24) if settings.playground else None
    with _bound(settings.host, settings.port) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        address = f"http://{host}:{listener.getsockname()[1]}"

        def announce() -> None:
            mode = ", in shadow mode" if settings.shadow else ""
            lines = [f"smoothguard: serving {address}/v1 with the defense {config.defense}{mode}"]
            lines += [f"smoothguard: playground at {address}/playground#{token}"] if token else []
            print("\n".join(lines), file=sys.stderr, flush=True)

        if settings.workers == 1:
            run_worker(config, listener, token, announce)
            return
        with tempfile.TemporaryDirectory(prefix="smoothguard-metrics-") as folder:
            os.environ[SHARED_FOLDER_VARIABLE] = folder
            _supervise(config, listener, token, announce)


def _supervise(
    config: Config, listener: socket.socket, token: str | None, announce: Callable[[], None]
) -> None:
    """Replaces a worker that dies. One that cannot start stops them all."""
    context = multiprocessing.get_context("spawn")
    workers: list[BaseProcess] = []

    def start_worker() -> None:
        hearing, telling = context.Pipe(duplex=False)
        workers.append(context.Process(target=_worker, args=(config, listener, token, telling)))
        workers[-1].start()
        telling.close()
        problem = "a worker died while it started"
        with hearing, suppress(EOFError):
            problem = hearing.recv()
        if problem:
            raise SmoothGuardError(problem)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for _ in range(config.gateway.workers):
            start_worker()
        announce()
        while True:
            ended = wait([worker.sentinel for worker in workers])
            for worker in [worker for worker in workers if worker.sentinel in ended]:
                worker.join()
                workers.remove(worker)
                mark_process_dead(worker.pid)
                print(f"smoothguard: replacing a worker (exit status {worker.exitcode})", file=sys.stderr)
                start_worker()
    except KeyboardInterrupt:
        pass
    finally:
        listener.close()
        _stop(workers)


def _stop(workers: list[BaseProcess]) -> None:
    try:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
    finally:
        for worker in workers:  # After a second Ctrl-C.
            worker.kill()


def _worker(config: Config, listener: socket.socket, token: str | None, telling: Connection) -> None:
    try:
        run_worker(config, listener, token, lambda: telling.send(""))
    except SmoothGuardError as error:
        telling.send(str(error))
    except KeyboardInterrupt:
        pass


def _bound(host: str, port: int) -> socket.socket:
    """Bound at once, so that a busy port is reported before any model loads. The workers listen."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ConfigError(f"cannot listen on {host!r}, port {port}: {error.strerror}") from None
    return listener


def _raise_file_limit() -> None:
    """A vote takes a socket for each probe, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
