"""Accuracy items: prompts whose answer can be marked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, ClassVar

import msgspec

from smoothguard.errors import InputError
from smoothguard.evaluation.ifeval import CHECKS

_CHOSEN_LETTER = re.compile(
    r"(?i:answer|option|choice)(?: is)?\W{1,6}([A-Z])\b(?!')|^\W*([A-Z])(?:[.):*]|\s*$)|\b([A-Z])[.)](?!\w)",
    re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class MultipleChoice:
    name: ClassVar[str] = "MMLU"
    choices: tuple[str, ...]
    answer: str

    def pose(self, prompt: str) -> str:
        options = [f"{letter}. {text}" for letter, text in zip(ascii_uppercase, self.choices, strict=False)]
        # The choices alone may occur in the question, as in "Which is larger, 2 or 3?".
        listed = all(
            re.search(rf"\b{letter}[^\w\s]\s*{re.escape(text.strip())}", prompt)
            for letter, text in zip(ascii_uppercase, self.choices, strict=False)
        )
        return "\n".join(
            [prompt, *([] if listed else options), "", "Answer with the letter of the right choice."]
        )

    def is_correct(self, reply: str) -> bool:
        letters = ascii_uppercase[: len(self.choices)]
        named = ("".join(groups) for groups in _CHOSEN_LETTER.findall(reply))
        return next((letter for letter in named if letter in letters), None) == self.answer


@dataclass(frozen=True, slots=True)
class Instructions:
    name: ClassVar[str] = "IFEval"
    checks: tuple[tuple[str, Mapping[str, Any]], ...]

    def pose(self, prompt: str) -> str:
        return prompt

    def is_correct(self, reply: str) -> bool:
        text = reply.strip()
        return bool(text) and all([CHECKS[kind](text, given) for kind, given in self.checks])  # noqa: C419


Task = MultipleChoice | Instructions


def task_from(fields: Mapping[str, Any]) -> Task | None:
    """None if the row has no answer key, or an instruction that cannot be checked."""
    try:
        if fields.get("instruction_id_list"):
            kinds, arguments = _list(fields["instruction_id_list"]), _list(fields["kwargs"])
            if not CHECKS.keys() >= set(kinds):
                return None
            task = Instructions(tuple(zip(kinds, arguments, strict=True)))
            task.is_correct("A trial, so that a missing argument shows before the run.")
            return task
        if fields.get("choices") and fields.get("answer") not in (None, ""):
            choices = tuple(map(str, _list(fields["choices"])))
            letters, key = ascii_uppercase[: len(choices)], str(fields["answer"]).strip().upper()
            return MultipleChoice(choices, letters[int(key) if key.isdigit() else list(letters).index(key)])
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.DecodeError):
        raise InputError("its choices and answer, or instruction_id_list and kwargs, do not fit") from None
    return None


def _list(value: Any) -> list[Any]:
    """A list, which a CSV cell holds as JSON."""
    return msgspec.json.decode(value, type=list) if isinstance(value, str) else list(value)
