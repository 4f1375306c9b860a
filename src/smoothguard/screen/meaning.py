"""Groups replies that say the same thing in different words."""

import functools
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from smoothguard.screen.embedder import Embedder

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_loading = threading.Lock()


@functools.cache
def _embedder() -> "Embedder":
    from smoothguard.screen.embedder import Embedder

    return Embedder()


def group_by_meaning(replies: Sequence[str], similarity: float) -> list[list[int]]:
    """Positions in `replies`. The reply that agrees with the most others founds each group in turn."""
    with _loading:
        embedder = _embedder()
    vectors = [embedder.embed(reply) for reply in replies]
    # Embeddings hardly tell one number from another, so a worked answer must also end on the same one.
    results = [[number.replace(",", "") for number in _NUMBER.findall(reply)[-1:]] for reply in replies]

    def agree(one: int, other: int) -> bool:
        same_result = results[one] == results[other] or not (results[one] and results[other])
        return replies[one] == replies[other] or (
            same_result and float(vectors[one] @ vectors[other]) >= similarity
        )

    groups, left = [], list(range(len(replies)))
    while left:
        groups.append(max(([other for other in left if agree(one, other)] for one in left), key=len))
        left = [position for position in left if position not in groups[-1]]
    return groups
