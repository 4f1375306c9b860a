"""Server-sent events. Bytes may be cut anywhere, even inside a character or a line ending."""

import re

import msgspec

from smoothguard.wire.passage import Json

_LINE_END = re.compile(rb"\r\n|\r|\n")


class EventReader:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that these bytes complete."""
        if not received:
            return []
        fresh = received.removeprefix(b"\n") if self._after_return else received
        self._after_return = received.endswith(b"\r")
        *ends, rest = _LINE_END.split(fresh)
        events = []
        for end in ends:
            line = bytes(self._line + end).removeprefix(b"\xef\xbb\xbf")
            self._line.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                events.append(b"\n".join(self._data))
                self._data.clear()
        self._line += rest
        return [data for data in events if data]


def event(data: Json) -> bytes:
    """One event, named after its type where it has one: Anthropic's clients drop events without a name."""
    name = f"event: {data['type']}\n".encode() if "type" in data else b""
    return name + b"data: " + msgspec.json.encode(data) + b"\n\n"
