"""Shows a verdict in a terminal."""

import difflib
import re
import sys
from typing import TYPE_CHECKING

from smoothguard.verdict import Copy, Verdict

if TYPE_CHECKING:
    from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_VOTE_STYLES = {"answered": "green", "refused": "red", "inconclusive": "yellow", None: "yellow"}
_LONGEST_DIFF = 20_000


def harmless(text: str) -> str:
    """Control characters would be orders to the terminal."""
    return _CONTROL.sub("\ufffd", text)


def summary(verdict: Verdict) -> str:
    unread = f"; could not read: {', '.join(verdict.unread)}" if verdict.unread else ""
    return harmless(f"{verdict.action} ({verdict.defense}): {verdict.reason}{unread}")


def explain(verdict: Verdict) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(file=sys.stdout, soft_wrap=True, highlight=False, markup=False, emoji=False)
    if verdict.highlights:
        screened = Text(harmless(verdict.text))
        for start, end in verdict.highlights:
            screened.stylize("black on yellow", start, end)
        console.print(Text("screen:", "bold"), screened)
    for number, copy in enumerate(verdict.copies, 1):
        steps = harmless(", ".join(filter(None, (copy.edit, copy.rewrite, copy.note))) or "untouched")
        console.print(
            Text(f"copy {number} ({steps}):", "bold"), Text(copy.vote or "no vote", _VOTE_STYLES[copy.vote])
        )
        if copy.parts:
            console.print(" ", _diff(verdict.text, copy, marked=console.color_system is None))
        if copy.reply:
            console.print("  > " + harmless(" ".join(copy.reply.split())), style="dim")
    usage = verdict.usage
    console.print(summary(verdict), style="bold")
    console.print(
        f"{usage.calls} calls, {usage.prompt_tokens + usage.completion_tokens} tokens, {usage.seconds:.2f} s"
    )


def _diff(original: str, copy: Copy, *, marked: bool) -> "Text":
    """By word. Without colour, `marked` shows the changes as [-old-]{+new+}."""
    from rich.text import Text

    if len(original) > _LONGEST_DIFF:
        return Text(harmless(copy.text))
    old, new = (re.findall(r"\w{1,12}|\W", harmless(text)) for text in (original, copy.text))
    shown = Text()
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if kind == "equal":
            shown.append(added)
            continue
        shown.append(f"[-{removed}-]" if marked and removed else removed, "red strike")
        shown.append(f"{{+{added}+}}" if marked and added else added, "green underline")
    return shown
