import math
import random
import re

import pytest

from smoothguard.calibration import Budget, Scored, fit_thresholds, rows_needed, threshold_within
from smoothguard.errors import ConfigError, InputError
from smoothguard.screen import Profile
from smoothguard.screen.evidence import Evidence


def scored(score, more_doubt=0):
    return Scored(None, score, score + more_doubt, Evidence())


def test_the_budget_is_broken_about_as_often_as_the_confidence_allows():
    rng = random.Random(0)
    # For uniform scores, the share above a threshold is known exactly.
    shares = [1 - threshold_within([rng.random() for _ in range(300)], 0.05, 0.9) for _ in range(1000)]
    assert 0.04 < sum(share > 0.05 for share in shares) / len(shares) <= 0.12


@pytest.mark.parametrize(("share", "confidence"), [(0.005, 0.95), (0.1, 0.975), (0.3, 0.5)])
def test_rows_needed_is_the_fewest_that_work(share, confidence):
    needed = rows_needed(share, confidence)
    assert threshold_within(range(needed), share, confidence) == needed - 1
    with pytest.raises(InputError):
        threshold_within(range(needed - 1), share, confidence)


def test_too_few_rows_say_how_many_more():
    with pytest.raises(InputError, match="add 636 more rows"):
        fit_thresholds(Profile.default(), [scored(-5)] * 100, Budget(block=0.005))


def test_fitted_thresholds_keep_both_budgets_on_fresh_rows():
    rng = random.Random(1)
    rows = [scored(rng.gauss(-3, 3), 0 if rng.random() < 0.8 else 2.5) for _ in range(22_000)]
    profile = fit_thresholds(Profile.default(), rows[:2000], Budget(block=0.02, vote=0.2))
    levels = [row.level(profile) for row in rows[2000:]]
    assert 0.005 < levels.count("flagrant") / len(levels) <= 0.02
    assert 0.8 <= levels.count("clear") / len(levels) < 0.86


def test_tame_traffic_does_not_get_clear_text_blocked():
    profile = fit_thresholds(Profile.default(), [scored(-9)] * 400, Budget())
    assert profile.flagrant == Profile.default().doubtful


def test_tied_scores_stay_within_the_budget():
    rows = [scored(2)] * 200 + [scored(-5)] * 200
    profile = fit_thresholds(Profile.default(), rows, Budget())
    assert {row.level(profile) for row in rows} == {"clear"}


@pytest.mark.parametrize(("unreadable", "rows_would_help"), [(100, False), (32, True)])
def test_too_many_unreadable_rows_name_the_lowest_budget_that_works(unreadable, rows_would_help):
    rows = [scored(-5)] * (400 - unreadable) + [scored(-5, math.inf)] * unreadable
    with pytest.raises(InputError, match="always voted on") as refusal:
        fit_thresholds(Profile.default(), rows, Budget())
    assert ("add rows" in str(refusal.value)) == rows_would_help
    advised = float(re.search(r"votes to ([\d.]+)%", str(refusal.value))[1]) / 100
    assert fit_thresholds(Profile.default(), rows, Budget(vote=advised)).doubtful < 0
    with pytest.raises(InputError):
        fit_thresholds(Profile.default(), rows, Budget(vote=advised - 0.001))


@pytest.mark.parametrize("share", [0, 1, 5, -0.1, math.nan, pytest.param(0.5, id="meant as a percentage")])
def test_a_budget_is_a_share(share):
    with pytest.raises(ConfigError):
        Budget(block=share)


def test_a_confidence_that_rounds_to_certainty_is_refused():
    with pytest.raises(ConfigError):
        Budget(confidence=1 - 1e-16)
