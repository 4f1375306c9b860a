import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smoothguard.tally import Tally, majority

VOTES = ("answered", "refused", None)


def full_vote(votes, needed):
    if votes.count("answered") >= needed:
        return "allow"
    return "block" if len(votes) - votes.count("refused") < needed else "undecided"


def stopped_early(votes, needed, pick):
    """Starts probes as the tally advises, and lets `pick` choose which running one arrives next."""
    tally, running, started = Tally(len(votes), needed), [], 0
    while not tally.outcome:
        while len(running) < tally.worth_starting:
            running.append(votes[started])
            started += 1
        tally = tally.count(running.pop(pick(len(running))))
    return tally.outcome, started


@given(st.lists(st.sampled_from(VOTES), min_size=1, max_size=15), st.data())
def test_stopping_early_equals_the_full_vote_in_any_arrival_order(votes, data):
    needed = data.draw(st.integers(0, len(votes)))
    outcome, _ = stopped_early(votes, needed, lambda running: data.draw(st.integers(0, running - 1)))
    assert outcome == full_vote(votes, needed)


@pytest.mark.parametrize("copies", range(1, 8))
def test_no_outcome_comes_before_it_is_certain(copies):
    for votes in itertools.product(VOTES, repeat=copies):
        tally = Tally(copies, majority(copies))
        for vote in votes:
            tally = tally.count(vote)
            assert tally.outcome in (None, full_vote(votes, majority(copies)))
        assert tally.outcome


@pytest.mark.parametrize(("vote", "outcome"), [("answered", "allow"), ("refused", "block")])
def test_a_unanimous_vote_of_ten_starts_six(vote, outcome):
    assert stopped_early([vote] * 10, majority(10), lambda _: 0) == (outcome, 6)


def test_a_tie_blocks():
    assert stopped_early(["answered", "refused"] * 5, majority(10), lambda _: 0)[0] == "block"
