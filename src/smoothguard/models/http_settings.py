"""The [http] table: how upstreams are called."""

from typing import Annotated, Any, Literal

import msgspec

Seconds = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=1)]


class HttpSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    connect_seconds: Seconds = 10
    silence_seconds: Seconds = 600
    """How long an upstream may send nothing while it answers a user."""
    call_seconds: Seconds = 60
    """The whole time for one probe, rewrite or rating."""
    max_reply_bytes: Count = 16 * 2**20
    """For a reply that smoothguard reads itself. Relayed replies have no cap."""
    token_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The Chat Completions limit field. None learns it from the upstream."""
    reasoning_tokens: Count = 2048
    """Extra room for a model that reasons before it replies."""
    answer_tokens: Count = 4096
    """The limit for an answer where the protocol demands one and the caller gave none."""
    extra_body: dict[str, Any] = {}
    """Added to every probe, rewrite and rating, such as a server's own switch for reasoning."""
