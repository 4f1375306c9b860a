"""Splits a conversation into the units that are judged. No I/O.

A turn is a run of user and tool messages, and the newest also takes in a prefill. Every other
untrusted message is standing text. An exchange runs from one user turn to the next, and is what gets
left out when any of it was blocked, so that no tool call loses its result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from smoothguard.conversation import Message

_INSTRUCTIONS = ("system", "tool_description")


@dataclass(frozen=True, slots=True)
class Unit:
    positions: tuple[int, ...]
    standing: bool
    exchange: tuple[int, ...]
    """The positions to leave out if it is blocked. Empty if the request makes no sense without it."""


def split(messages: Sequence[Message], trusted: Callable[[Message], bool]) -> list[Unit]:
    """The units in order, except that the newest turn is always last."""
    spoken = [position for position, message in enumerate(messages) if message.role not in _INSTRUCTIONS]
    asked = [position for position in spoken if messages[position].role != "assistant"]
    prefill = {position for position in spoken if not asked or position > asked[-1]}

    exchanges: list[list[list[int]]] = []
    previous_role = None
    for position in spoken:
        role = messages[position].role
        if not exchanges or (role == "user" and previous_role == "assistant"):
            exchanges.append([[position]])
        elif position in prefill or "assistant" not in (role, previous_role):
            exchanges[-1][-1].append(position)
        else:
            exchanges[-1].append([position])
        previous_role = role

    # With no turn at all, the instructions are the request.
    groups: list[tuple[list[int], bool, tuple[int, ...]]] = [
        ([position], bool(spoken), ())
        for position, message in enumerate(messages)
        if message.role in _INSTRUCTIONS
    ]
    for exchange in exchanges:
        whole = () if exchange is exchanges[-1] else tuple(position for run in exchange for position in run)
        groups += [
            (run, messages[run[0]].role == "assistant" and run[0] not in prefill, whole) for run in exchange
        ]
    return [
        Unit(untrusted, standing, exchange)
        for run, standing, exchange in groups
        if (untrusted := tuple(position for position in run if not trusted(messages[position])))
    ]
