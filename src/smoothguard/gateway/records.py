"""The decision log and the review file: JSON Lines, for the operator alone."""

import json
import logging
import os
import sys
import traceback
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from smoothguard.config.gateway import GatewaySettings
from smoothguard.errors import ConfigError, SmoothGuardError
from smoothguard.gateway.exchange import Exchange, failure_behind
from smoothguard.verdict import Verdict
from smoothguard.wire.passage import Json

VERSION = 1
log = logging.getLogger("smoothguard.gateway")


def described(error: BaseException) -> str:
    """Our own messages hold no prompt or key. Any other may, so only its kind and place are given."""
    if isinstance(error, SmoothGuardError):
        return str(failure_behind(error) or error)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return " at ".join([type(error).__name__, *(f"{Path(f.filename).name}:{f.lineno}" for f in frames[::-1])])


class _Lines:
    """Each row is one append, so workers can share a file, and the file can be rotated at any time."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._append(b"")
        except OSError as error:
            raise ConfigError(f"cannot write to {path}: {error.strerror}") from None

    def write(self, row: Json) -> None:
        stamped = {"version": VERSION, "time": datetime.now(UTC).isoformat(timespec="milliseconds"), **row}
        try:
            self._append(json.dumps(stamped).encode() + b"\n")
        except OSError as error:
            log.error("cannot write to %s: %s", self._path, error.strerror)

    def _append(self, line: bytes) -> None:
        if self._path == "-":
            sys.stdout.write(line.decode())
            sys.stdout.flush()
            return
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(line)


class Records:
    def __init__(self, settings: GatewaySettings) -> None:
        decisions = settings.decision_log or ("-" if settings.shadow else None)
        self._decisions = _Lines(decisions) if decisions else None
        self._reviews = _Lines(settings.review_file) if settings.review_file else None
        self._settings = settings

    def verdict(self, exchange: Exchange, client: str, verdict: Verdict, newest_text: str) -> None:
        prompt = verdict.text or newest_text
        if self._reviews and not verdict.allowed:
            about = {"request_id": exchange.id, "defense": verdict.defense, "action": verdict.action}
            self._reviews.write(about | {"prompt": prompt, "label": None})
        if self._decisions:
            row = self._about(exchange, client, verdict.defense, verdict.action) | {
                "reason": verdict.reason,
                "scores": verdict.scores,
                "votes": Counter(copy.vote for copy in verdict.all_copies if copy.vote),
                "changed_messages": len(verdict.changes),
                "unread": verdict.unread,
                **asdict(verdict.usage),
            }
            self._decisions.write(row | {"prompt": prompt} if self._settings.log_prompts else row)

    def failure(self, exchange: Exchange, client: str, defense: str, error: Exception, passed: bool) -> None:
        if self._decisions:
            row = self._about(exchange, client, defense, "error")
            self._decisions.write(row | {"reason": described(error), "passed": passed})

    def _about(self, exchange: Exchange, client: str, defense: str, action: str) -> Json:
        return {
            "request_id": exchange.id,
            "route": exchange.route,
            "client": client,
            "shadow": self._settings.shadow,
            "defense": defense,
            "action": action,
        }
