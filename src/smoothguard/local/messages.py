"""The JSON lines that pass between an embedded model's process and its parent."""

from typing import Literal

import msgspec


class Order(msgspec.Struct):
    """Starts a reply, or with no chat cancels one."""

    id: int
    chat: list[dict[str, str]] | None = None
    max_tokens: int = 0


class Progress(msgspec.Struct):
    id: int
    text: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    finish: Literal["stop", "length"] | None = None
    error: str = ""
    too_long: bool = False
