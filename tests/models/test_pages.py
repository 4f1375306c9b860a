from random import Random

import pytest

from smoothguard.local.pages import PAGE_TOKENS, Pages, Sequence


@pytest.mark.parametrize("seed", range(10))
def test_every_sequence_finds_its_own_tokens_in_its_pages(seed):
    rng, cache = Random(seed), [[None] * PAGE_TOKENS for _ in range(16)]

    def copy_page(source, target):
        cache[target] = list(cache[source])

    def cached(sequence):
        return [token for page in sequence.pages for token in cache[page]][: sequence.read]

    pages, active, shared = Pages(len(cache), copy_page), [], 0
    for _ in range(400):
        new = Sequence([0] * rng.randrange(100) + [rng.randrange(3) for _ in range(rng.randint(1, 40))])
        if pages.open(new, len(new.tokens) + rng.randrange(40)):
            active.append(new)
            shared += new.read
        else:
            assert active, "an empty cache must have room"
        reader = rng.choice(active)
        end = rng.randint(reader.read, len(reader.tokens))
        for position in range(reader.read, end):
            cache[reader.pages[position // PAGE_TOKENS]][position % PAGE_TOKENS] = reader.tokens[position]
        reader.read = end
        assert all(cached(sequence) == sequence.tokens[: sequence.read] for sequence in active)
        if rng.random() < 0.7:
            pages.close(active.pop(rng.randrange(len(active))))
    assert shared > 1000
