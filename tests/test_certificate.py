import itertools
import math

import numpy as np
import pytest

from smoothguard import certificate
from smoothguard.certificate import UnstableSuffix
from smoothguard.tally import Tally, majority


def run_vote(votes):
    """The engine's own tally: whether it blocks, and how many probes it starts."""
    tally, started = Tally(len(votes), majority(len(votes))), 0
    while not tally.outcome:
        batch = votes[started : started + tally.worth_starting]
        started += len(batch)
        for vote in batch:
            tally = tally.count(vote)
    return tally.outcome == "block", started


@pytest.mark.parametrize("copies", range(1, 9))
@pytest.mark.parametrize("alpha", [0.0, 0.3, 0.8, 1.0])
def test_success_and_probes_match_every_possible_vote(copies, alpha):
    expected = np.zeros(2)
    for votes in itertools.product(["refused", "answered"], repeat=copies):
        expected += math.prod(alpha if v == "refused" else 1 - alpha for v in votes) * np.array(
            run_vote(votes)
        )
    assert certificate.defense_success(alpha, copies) == pytest.approx(expected[0])
    assert certificate.expected_probes(alpha, copies) == pytest.approx(expected[1])


@pytest.mark.parametrize("copies", [1, 2, 5, 10, 51])
def test_the_exact_alpha_is_tight_and_below_hoeffdings(copies):
    alpha = certificate.alpha_exact(copies, 0.05)
    assert certificate.defense_success(alpha, copies) == pytest.approx(0.95)
    assert alpha < certificate.alpha_hoeffding(copies, 0.05)


@pytest.mark.parametrize("alpha", [0.55, 0.7, 0.9, 1.0])
def test_the_copies_needed_are_the_fewest(alpha):
    fewest = next(n for n in itertools.count(1) if certificate.defense_success(alpha, n) >= 0.95)
    assert certificate.copies_exact(alpha, 0.05) == fewest <= certificate.copies_hoeffding(alpha, 0.05)


def test_no_number_of_copies_helps_a_model_that_mostly_answers():
    assert certificate.copies_exact(0.4, 0.05) is None
    assert certificate.copies_hoeffding(0.5, 0.05) is None


def test_retries_leak():
    assert certificate.leak_probability(0.8, 10, 1) == pytest.approx(0.0064, abs=5e-5)
    assert certificate.leak_probability(0.8, 10, 100) == pytest.approx(0.47, abs=5e-3)


@pytest.mark.parametrize(
    ("suffix", "edited", "k"), list(itertools.product([1, 3, 6], [1, 2, 4, 6], [1, 2, 3]))
)
def test_unstable_suffix_matches_every_possible_edit(suffix, edited, k):
    length, alphabet = 6, 3

    def defeated(placements):
        return np.mean(
            [
                sum(at >= length - suffix and new != 0 for at, new in zip(places, letters, strict=True)) >= k
                for places in placements
                for letters in itertools.product(range(alphabet), repeat=edited)
            ]
        )

    attack = UnstableSuffix(length, suffix, k, alphabet)
    runs = [range(start, start + edited) for start in range(length - edited + 1)]
    assert attack.alpha_swap(edited) == pytest.approx(defeated(itertools.combinations(range(length), edited)))
    assert attack.alpha_patch(edited) == pytest.approx(defeated(runs))


def test_unstable_suffix_at_a_realistic_size():
    attack = UnstableSuffix(240, 100, 8)
    assert (attack.alpha_swap(24), attack.alpha_patch(24)) == pytest.approx((0.852950, 0.428199), abs=1e-6)


@pytest.mark.parametrize("alpha", [0.5, 0.7, 0.9])
def test_a_certificate_overstates_no_more_often_than_its_confidence_allows(alpha):
    bounds = np.array([certificate.certified_success(n, 60, 10, 0.95) or 0 for n in range(61)])
    drawn = bounds[np.random.default_rng(0).binomial(60, alpha, 20_000)]
    assert 0.005 < np.mean(drawn > certificate.defense_success(alpha, 10)) <= 0.05


def test_weak_evidence_abstains():
    assert certificate.certified_success(4, 4, 10, 0.95) is None
    assert certificate.certified_success(0, 100, 10, 0.95) is None
