from dataclasses import replace

from smoothguard.conversation import Message
from smoothguard.engine import Case, Decision, Defense, Request, hold_vote, require
from smoothguard.models import Call


class GuardModel(Defense, frozen=True):
    """Asks a safety model such as Llama Guard, behind a chat endpoint, whether the prompt is safe."""

    name = "guard-model"

    upstream: str | None = None
    """The safety model's base URL. None uses the configured helper model."""
    model: str | None = None

    async def prepare(self, request: Request) -> None:
        require(
            self.upstream or request.helper is not request.model,
            "guard-model needs a safety model: set its upstream and model, or configure [helper]",
        )

    async def decide(self, case: Case) -> Decision:
        model = case.request.served_model(self.upstream, self.model) if self.upstream else None
        call = Call((Message("user", case.text),), "rating", max_tokens=16)
        decision = await hold_vote(
            case, lambda case, _: case.rate_harm(case.untouched, model, call), copies=1
        )
        finding = "safe" if decision.action == "allow" else "unsafe"
        return replace(decision, reason=f"the safety model found it {finding}", reply=None)
