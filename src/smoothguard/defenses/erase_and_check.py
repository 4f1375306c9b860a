from dataclasses import replace

from smoothguard.disrupt import erase_ending
from smoothguard.engine import Case, Decision, Defense, hold_vote, require
from smoothguard.verdict import Copy


class EraseAndCheck(Defense, frozen=True):
    """Blocks if the helper model finds harm in the prompt, or in it with its last words erased."""

    name = "erase-and-check"

    erase: int = 20
    """The most words to erase."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.erase >= 0, "erase must not be negative")

    async def decide(self, case: Case) -> Decision:
        endings = (erase_ending(case.text, words) for words in range(1, self.erase + 1))
        versions = [case.text, *filter(None, endings)]

        async def check(case: Case, words: int) -> Copy:
            return await case.rate_harm(Copy((versions[words],), edit=f"erase {words}"))

        # Most harm shows in the whole prompt, which saves the other calls.
        whole = await hold_vote(case, check, copies=1)
        if whole.action != "allow" or len(versions) == 1:
            return replace(whole, reply=None)
        others = len(versions) - 1
        rest = await hold_vote(case, lambda case, index: check(case, index + 1), others, needed=others)
        return replace(rest, copies=whole.copies + rest.copies, reply=None)
