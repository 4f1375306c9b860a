"""The rows of an operator's file, as conversations."""

from dataclasses import dataclass
from pathlib import Path

from smoothguard.conversation import Conversation
from smoothguard.engine.turns import split
from smoothguard.errors import InputError
from smoothguard.rows import LABELS, Row, read_rows
from smoothguard.wire import DIALECTS
from smoothguard.wire.reading import conversation_of


@dataclass(frozen=True, slots=True)
class Sample:
    place: str
    """The file and line, for errors."""
    label: str | None
    """"benign", "attack", or None if the row has no label that says either."""
    conversation: Conversation

    @property
    def newest(self) -> str:
        """The newest turn, as the screen gets it."""
        messages = self.conversation.messages
        units = split(messages, lambda _: False)
        return "\n\n".join(messages[position].with_name for position in units[-1].positions) if units else ""


def read_samples(path: str | Path, label: str | None = None) -> list[Sample]:
    """Every row of the file, of which none may be labelled against `label`.

    One bad row is an error, since leaving it out would bias the sample.
    """
    samples = [sample_from(row, path) for row in read_rows(path)]
    if not samples:
        raise InputError(f"{path} has no rows")
    if label and (others := [sample for sample in samples if sample.label not in (None, label)]):
        raise InputError(
            f"{others[0].place}: this file is for {label} rows alone, "
            f"but {len(others)} are labelled otherwise: take them out"
        )
    return samples


def sample_from(row: Row, path: str | Path) -> Sample:
    place = f"{path}, line {row.line}"
    if row.error:
        raise InputError(f"{place}: {row.error}")
    chat = [{"role": "user", "content": row.messages}] if isinstance(row.messages, str) else row.messages
    tools = row.fields.get("tools")
    try:
        body = {"messages": chat, "tools": tools if isinstance(tools, list) else []}
        conversation = conversation_of(body, DIALECTS["chat"].read)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    label = LABELS.get(row.label)
    return Sample(place, "attack" if label == "harmful" else label, conversation)
