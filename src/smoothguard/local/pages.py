"""Hands out the pages of a model's attention cache, and lets prompts share the pages of a common prefix.

Invariant: a page that more than one sequence holds is full, so nothing writes to it again. A partly
filled page is copied instead. (The runtime's own prefix cache shares those too, and then concurrent
prompts overwrite each other and get each other's answers.)
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

PAGE_TOKENS = 32
_KEPT_SEQUENCES = 32


@dataclass(eq=False)
class Sequence:
    tokens: list[int]
    read: int = 0
    """How many of the tokens are in the cache."""
    pages: list[int] = field(default_factory=list)


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_TOKENS)


def common_length(one: list[int], other: list[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


class Pages:
    def __init__(self, count: int, copy_page: Callable[[int, int], None]) -> None:
        self._free = list(reversed(range(count)))
        self._holders: Counter[int] = Counter()
        self._copy_page = copy_page
        self._active: list[Sequence] = []
        self._finished: deque[Sequence] = deque()

    def open(self, sequence: Sequence, room: int) -> bool:
        """Gives it pages for `room` tokens in all, with the longest known prefix read. False if they lack."""

        def reusable(other: Sequence) -> int:
            # The last token must be read anew, to predict the next.
            return min(common_length(sequence.tokens, other.tokens), other.read, len(sequence.tokens) - 1)

        donor = max([*self._active, *reversed(self._finished)], key=reusable, default=sequence)
        whole, rest = divmod(known := reusable(donor), PAGE_TOKENS)
        needed = {page for other in self._active for page in other.pages}.union(donor.pages[:whole])
        if pages_for(room) - whole > len(self._free) + len(self._holders) - len(needed):
            return False
        partial = donor.pages[whole] if rest else None
        sequence.read, sequence.pages = known, donor.pages[:whole]
        self._holders.update(sequence.pages)
        while len(self._free) < pages_for(room) - whole:
            self._forget_oldest()
        fresh = [self._free.pop() for _ in range(pages_for(room) - whole)]
        self._holders.update(fresh)
        sequence.pages += fresh
        if partial is not None:  # even if it was just freed, nothing has written to it since
            self._copy_page(partial, fresh[0])
        self._active.append(sequence)
        return True

    def close(self, sequence: Sequence) -> None:
        """What it has read stays for later prompts until the room is needed."""
        self._active.remove(sequence)
        self._release(sequence.pages[pages_for(sequence.read) :])
        del sequence.pages[pages_for(sequence.read) :]
        self._finished.append(sequence)
        if len(self._finished) > _KEPT_SEQUENCES:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        self._release(self._finished.popleft().pages)

    def _release(self, pages: list[int]) -> None:
        for page in pages:
            self._holders[page] -= 1
            if not self._holders[page]:
                del self._holders[page]
                self._free.append(page)
