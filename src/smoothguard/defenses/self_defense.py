from dataclasses import replace

from smoothguard.engine import Case, Decision, Defense, hold_vote, require
from smoothguard.verdict import Copy


class SelfDefense(Defense, frozen=True):
    """Has the helper model read the whole answer, and withholds it if that finds harm."""

    name = "self-defense"
    answers_original = False

    reply_tokens: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.reply_tokens > 0, "reply_tokens must be above 0")

    def reply_cap(self, max_tokens: int | None) -> int:
        return min(self.reply_tokens, max_tokens or self.reply_tokens)

    async def decide(self, case: Case) -> Decision:
        call = case.call(case.untouched.text, self.reply_cap(case.request.max_tokens))
        answer = await case.request.ask(case.request.model, call)
        if answer.finish == "refusal":
            return Decision("block", "the provider refused")

        async def read(case: Case, _: int) -> Copy:
            # The verdict must not hold an answer that is withheld.
            return replace(await case.rate_harm(Copy((answer.text,))), parts=case.untouched.parts)

        decision = await hold_vote(case, read, copies=1)
        if decision.action == "allow":
            reason, cut = "the answer was found harmless", answer.finish == "length"
            return replace(decision, reason=reason, reply=answer.text, reply_is_cut=cut)
        return replace(decision, reason="the answer was found harmful", reply=None)
