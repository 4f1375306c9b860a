"""The [gateway] table. Keys are not settings: they come from the environment."""

from typing import Annotated

import msgspec

from smoothguard.models.http_settings import Count, Seconds


class GatewaySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8000
    workers: Count = 1
    playground: bool = False

    shadow: bool = False
    """Record verdicts, and pass every request as it is."""
    fail_open: bool = False
    """Pass a request when a failure leaves it without a verdict."""
    hold_original: bool = True
    """Start a request that can have no side effect while its vote runs, and hold the reply back."""
    refuse_unread: tuple[str, ...] = ()
    """Refuse requests with these things that no defense can read, such as "image". "*" is all of them."""

    max_body_bytes: Count = 32 * 2**20
    max_buffered_bytes: Count = 256 * 2**20
    """The bodies of all open requests together."""
    max_depth: Annotated[int, msgspec.Meta(ge=1, le=200)] = 64
    max_requests: Count = 1024
    body_seconds: Seconds = 60
    shutdown_seconds: Seconds = 120

    escalate_after: Annotated[int, msgspec.Meta(ge=0)] = 3
    """Blocks that move a client from `adaptive` to `strict`. 0 turns that off."""
    escalate_seconds: Count = 600

    decision_log: str | None = None
    """A file for one JSON line per verdict, or "-" for standard output."""
    log_prompts: bool = False
    review_file: str | None = None
    redis_url: str | None = None
    """Shares verdicts and block counts among replicas. SMOOTHGUARD_REDIS_URL overrides it."""
    redis_seconds: Seconds = 0.25
    cache_seconds: Count = 86400
    """How long Redis keeps a verdict."""
