"""Judges a whole conversation, unit by unit, and joins the decisions into a verdict."""

import asyncio
from collections.abc import Callable
from functools import partial

from smoothguard.conversation import Changes, Conversation, Message, with_changes
from smoothguard.engine.cache import DecisionCache
from smoothguard.engine.case import Case
from smoothguard.engine.decision import Decision
from smoothguard.engine.defense import Defense
from smoothguard.engine.request import Request
from smoothguard.engine.turns import Unit, split
from smoothguard.engine.vote import UndecidedVote, cancel_all
from smoothguard.secret import keyed_hash
from smoothguard.verdict import STOCK_REFUSAL, EarlierVote, Verdict

_UNITS_AT_ONCE = 16
_NOTHING_TO_JUDGE = Decision("allow", "there is no untrusted text")


class Review:
    def __init__(
        self,
        conversation: Conversation,
        defense: Defense,
        request: Request,
        cache: DecisionCache,
        settings: str,
        trusted: Callable[[Message], bool],
    ) -> None:
        """`settings` names whatever else a decision depends on."""
        self._conversation = conversation
        self._messages = conversation.messages
        self._defense = defense
        self._request = request
        self._cache = cache
        models, cap = (request.model.name, request.helper.name), defense.reply_cap(request.max_tokens)
        self._root = keyed_hash(request.key, settings, repr(defense), *models, str(cap))
        self._digests = [
            keyed_hash(request.key, m.role, m.name, m.text, *m.parts).hex() for m in self._messages
        ]
        self._left_out: dict[int, str | None] = {}
        self._treated: dict[int, str] = {}
        self._chain = [self._root]
        self._votes: list[tuple[Unit, Decision]] = []
        units = split(self._messages, trusted) if any(m.with_name.strip() for m in self._messages) else []
        self._units = [unit for unit in units if defense.reads_standing_text or not unit.standing]
        last = self._units[-1] if self._units else None
        self._newest = last if last and not last.standing and not last.exchange else None

    async def verdict(self, on_vote: Callable[[Changes], None] | None) -> Verdict:
        earlier = [unit for unit in self._units if unit is not self._newest]
        while blocked := await self._first_blocked(earlier):
            unit, decision = blocked
            if not unit.exchange:
                return self._verdict(unit, decision)
            self._left_out |= dict.fromkeys(unit.exchange)
            del self._chain[unit.exchange[0] + 1 :]
            earlier = [later for later in earlier[earlier.index(unit) :] if later.exchange != unit.exchange]
        if not self._newest:
            return self._verdict(None, _NOTHING_TO_JUDGE)
        if on_vote and self._defense.answers_original:
            self._request.before_next_call = partial(on_vote, dict(self._left_out))
        return self._verdict(self._newest, await self._decide(self._newest))

    async def _first_blocked(self, units: list[Unit]) -> tuple[Unit, Decision] | None:
        """Units are judged several at once, on the bet that none before them is blocked."""
        batch: list[Unit] = []
        for unit in units:
            known = self._cache.here(self._key(unit), needs_text=not self._defense.answers_original)
            if known and known.action == "allow":
                self._note_treatment(unit, known)
                continue
            batch.append(unit)
            if known or len(batch) == _UNITS_AT_ONCE:
                if blocked := await self._judge_batch(batch):
                    return blocked
                batch = []
        return await self._judge_batch(batch) if batch else None

    async def _judge_batch(self, units: list[Unit]) -> tuple[Unit, Decision] | None:
        tasks = [asyncio.create_task(self._decide(unit)) for unit in units]
        try:
            for unit, task in zip(units, tasks, strict=True):
                decision = await task
                if decision.action != "allow":
                    return unit, decision
                self._note_treatment(unit, decision)
        finally:
            await cancel_all(set(tasks))
        return None

    def _note_treatment(self, unit: Unit, decision: Decision) -> None:
        """A turn whose copy was answered goes on standing as that copy."""
        self._treated |= zip(unit.positions, decision.send or (), strict=False)

    async def _decide(self, unit: Unit) -> Decision:
        key, needs_text = self._key(unit), not self._defense.answers_original
        if known := await self._cache.anywhere(key, needs_text=needs_text):
            return known
        own = self._defense.as_copied(self._messages[position] for position in unit.positions)
        case = Case(self._request, own, self._context(unit), unit.standing)
        try:
            decision = await self._defense.decide(case)
        except UndecidedVote as error:
            if error.__cause__ or not unit.exchange:
                raise
            # The same copies would confuse the model on every later request of the chat.
            decision = Decision("block", "its copies only confused the model", error.copies)
        else:
            await self._cache.put(key, decision)
        if decision.copies:
            self._votes.append((unit, decision))
        return decision

    def _context(self, unit: Unit) -> tuple[Message, ...]:
        before = self._messages[: 0 if unit.standing else self._end(unit)]
        return with_changes(before, self._treated | self._left_out | dict.fromkeys(unit.positions))

    def _end(self, unit: Unit) -> int:
        """An instruction that follows the newest turn bears on it too."""
        return len(self._messages) if unit is self._newest else unit.positions[-1] + 1

    def _key(self, unit: Unit) -> bytes:
        """Covers the settings, the unit and its context, hashed as a chain to keep a long chat linear."""
        own = [self._digests[position] for position in unit.positions]
        if unit.standing:
            return keyed_hash(self._root, "standing", *own)
        while (position := len(self._chain) - 1) < self._end(unit):
            link = self._chain[-1]
            self._chain.append(
                link if position in self._left_out else keyed_hash(link, self._digests[position])
            )
        return keyed_hash(self._chain[self._end(unit)], "turn", *own)

    def _verdict(self, unit: Unit | None, decision: Decision) -> Verdict:
        positions = unit.positions if unit else ()
        changes, reason, reply = self._treated | self._left_out, decision.reason, decision.reply
        if decision.action != "allow":
            reply = reply or STOCK_REFUSAL
        elif decision.send:
            changes |= dict(zip(positions, decision.send, strict=True))
        if unit and unit is not self._newest:
            reason += f" (in message {positions[0] + 1}, role {self._messages[positions[0]].role})"
        elif self._left_out:
            reason += f"; {len(self._left_out)} earlier messages were blocked and must be left out"
        return Verdict(
            decision.action,
            self._defense.name,
            reason,
            decision.copies,
            self._request.usage,
            reply,
            changes,
            self._conversation.unread,
            dict(decision.scores),
            decision.highlights,
            self._text(positions),
            tuple(
                EarlierVote(
                    voted.positions[0], vote.action, vote.reason, self._text(voted.positions), vote.copies
                )
                for voted, vote in sorted(self._votes, key=lambda pair: pair[0].positions)
                if voted is not unit
            ),
            decision.reply_is_cut,
        )

    def _text(self, positions: tuple[int, ...]) -> str:
        return "\n\n".join(self._messages[position].with_name for position in positions)
