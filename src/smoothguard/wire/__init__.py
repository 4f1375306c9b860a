"""The three HTTP protocols as plain data: no I/O."""

from smoothguard.wire.reading import change_messages, read_messages

__all__ = ["change_messages", "read_messages"]
