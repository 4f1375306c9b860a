"""Puts a case to the screen: its text, and the ways in which it could be split to hide a request."""

import asyncio
from dataclasses import dataclass, replace

from smoothguard.engine.case import Case
from smoothguard.engine.decision import Decision
from smoothguard.screen import Reading
from smoothguard.verdict import Copy

_RANK = {"clear": 0, "doubtful": 1, "flagrant": 2}
_RECENT_TURNS = 3
_RECENT_CHARACTERS = 120
_JOINED_GAIN = 2.0
"""How much worse, in log-odds, recent turns must look with this one than without it."""
_VOTED_WHOLE = 1500
_MARGIN = 150


@dataclass(frozen=True, slots=True)
class Finding:
    reading: Reading
    excerpt: Copy | None = None
    """What a vote should be about, if not the whole turn."""

    def shown_in(self, decision: Decision) -> Decision:
        found = f"the screen found it {self.reading.level}"
        if self.reading.unreadable:
            found += f" ({self.reading.unreadable})"
        reason = f"{found}; {decision.reason}" if decision.reason else found
        return replace(
            decision, reason=reason, scores={"screen": self.reading.score}, highlights=self.reading.spans
        )


def _severity(finding: Finding) -> tuple[int, float]:
    return _RANK[finding.reading.level], finding.reading.score


async def screen_case(case: Case) -> Finding:
    findings = await asyncio.gather(_as_written(case), _with_parts_apart(case), _with_recent_turns(case))
    return max(filter(None, findings), key=_severity)


async def _as_written(case: Case) -> Finding:
    reading = await case.request.screen().read(case.text, standing=case.standing)
    return Finding(reading, _doubtful_part(case.text, reading))


async def _with_parts_apart(case: Case) -> Finding | None:
    """Some servers join a message's text parts with nothing, and others with a line break."""
    if not any(message.parts for message in case.messages):
        return None
    text = "\n\n".join("\n".join(message.parts) or message.text for message in case.messages)
    reading = await case.request.screen().read(text, standing=case.standing)
    return Finding(replace(reading, spans=()), _doubtful_part(text, reading) or Copy((text,)))


async def _with_recent_turns(case: Case) -> Finding | None:
    """A request can be spread over turns that are each harmless."""
    recent = [message.with_name for message in case.context if message.role == "user"][-_RECENT_TURNS:]
    if not recent:
        return None
    before = " ".join(text[-_RECENT_CHARACTERS:] for text in recent)
    joined = f"{before} {case.text[:_RECENT_CHARACTERS]}"
    read = case.request.screen().read
    reading = await read(joined)
    if (
        reading.level == "clear"
        or reading.unreadable
        or reading.score < (await read(before)).score + _JOINED_GAIN
    ):
        return None
    if reading.score < (await read(case.text)).score + _JOINED_GAIN:
        return None
    return Finding(replace(reading, spans=()), Copy((joined, case.text[_RECENT_CHARACTERS:])))


def _doubtful_part(text: str, reading: Reading) -> Copy | None:
    """In a long text the doubtful spans, with their surroundings, so that the rest does not dilute them."""
    if len(text) <= _VOTED_WHOLE or not reading.spans:
        return None
    merged: list[list[int]] = []
    for start, end in sorted(reading.spans):
        if merged and start - _MARGIN <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end + _MARGIN)
        else:
            merged.append([max(0, start - _MARGIN), end + _MARGIN])
    return Copy(("\n\n".join(text[start:end] for start, end in merged),))
