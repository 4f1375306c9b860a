"""Rows of an operator's file, cut into the texts that the guard would put to the screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smoothguard.conversation import Conversation
from smoothguard.engine.turns import split
from smoothguard.errors import InputError
from smoothguard.rows import Row, read_rows
from smoothguard.screen import Screen
from smoothguard.screen.evidence import Evidence
from smoothguard.wire import read_messages

_TEXTS_AT_ONCE = 512


@dataclass(frozen=True, slots=True)
class Sample:
    line: int
    label: object
    conversation: Conversation
    texts: tuple[tuple[str, bool], ...]
    """Each turn or standing text, and whether it is standing. The newest turn is last."""

    @property
    def newest(self) -> str:
        return self.texts[-1][0]


def read_samples(path: str | Path) -> list[Sample]:
    """Every row of the file. One bad row is an error, since leaving it out would bias the sample."""
    return [_sample(row, path) for row in read_rows(path)]


def _sample(row: Row, path: str | Path) -> Sample:
    try:
        if row.error:
            raise InputError(row.error)
        chat = [{"role": "user", "content": row.messages}] if isinstance(row.messages, str) else row.messages
        conversation = read_messages(chat)
    except InputError as error:
        raise InputError(f"{path}, line {row.line}: {error}") from None
    messages = conversation.messages
    texts = [
        ("\n\n".join(messages[position].text for position in unit.positions), unit.standing)
        for unit in split(messages, lambda _: False)
    ]
    return Sample(row.line, row.fields.get("label"), conversation, tuple(texts) or (("", False),))


def measure(samples: Sequence[Sample], screen: Screen) -> list[list[Evidence]]:
    """The evidence on each text of each sample."""
    found: dict[tuple[str, bool], Evidence] = {}
    for standing in (False, True):
        texts = sorted(
            {text for sample in samples for text, kind in sample.texts if kind == standing}, key=len
        )
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            batch = texts[start : start + _TEXTS_AT_ONCE]
            for text, evidence in zip(batch, screen.measure(batch, standing=standing), strict=True):
                found[text, standing] = evidence
    return [[found[text] for text in sample.texts] for sample in samples]
