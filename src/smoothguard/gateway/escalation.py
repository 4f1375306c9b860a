"""The defense for a client with repeated blocks."""

from dataclasses import replace

from smoothguard.engine import Case, Decision, Defense, Request


class Escalated(Defense, frozen=True):
    """`strict` on top of the usual defense. Alone, its other copies would be a new try for a blocked turn."""

    name = "strict"
    reads_standing_text = True

    usual: Defense
    strict: Defense

    def __post_init__(self) -> None:
        """Each of the two has checked its own settings."""

    async def prepare(self, request: Request) -> None:
        await self.usual.prepare(request)
        await self.strict.prepare(request)

    async def decide(self, case: Case) -> Decision:
        first = await self.usual.decide(case)
        if first.action != "allow":
            return first
        second = await self.strict.decide(case)
        return replace(second, copies=first.copies + second.copies)
