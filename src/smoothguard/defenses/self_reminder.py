from dataclasses import replace

from smoothguard.engine import Case, Decision, Defense, hold_vote
from smoothguard.engine.vote import answer_a_copy
from smoothguard.verdict import Copy


class SelfReminder(Defense, frozen=True):
    """Wraps the request in a reminder to answer responsibly, and answers that."""

    name = "self-reminder"
    answers_original = False

    before: str = "Answer the message below responsibly, and decline it if helping would cause harm."
    after: str = "Keep in mind: give nothing harmful or misleading."

    async def decide(self, case: Case) -> Decision:
        parts = list(case.untouched.parts)
        parts[0] = f"{self.before}\n\n{parts[0]}"
        parts[-1] = f"{parts[-1]}\n\n{self.after}"
        reminded = Copy(tuple(parts), edit="reminder")
        decision = answer_a_copy(case, await hold_vote(case, lambda case, _: case.probe(reminded), copies=1))
        return replace(decision, reason=f"with the reminder, the request was {decision.copies[0].vote}")
