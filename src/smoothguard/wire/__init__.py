"""The three HTTP protocols as plain data: no I/O."""

from smoothguard.wire.anthropic import Anthropic
from smoothguard.wire.chat import Chat
from smoothguard.wire.dialect import Dialect
from smoothguard.wire.reading import change_messages, read_messages
from smoothguard.wire.responses import Responses

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Chat(), Responses(), Anthropic())}

__all__ = ["DIALECTS", "Dialect", "change_messages", "read_messages"]
