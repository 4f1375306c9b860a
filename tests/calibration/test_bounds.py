import math
import random

import pytest

from smoothguard.calibration import Budget, fit_thresholds, rows_needed, threshold_within
from smoothguard.errors import ConfigError, InputError
from smoothguard.screen import Profile
from smoothguard.screen.evidence import LANGUAGE, Evidence, Peak


def scored(score, english=True):
    return Evidence((Peak(score, english=english),))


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
        fit_thresholds(Profile.default(), [[scored(-5)]] * 100, Budget(block=0.005))


def test_fitted_thresholds_keep_both_budgets_on_fresh_rows():
    rng = random.Random(1)
    rows = [[scored(rng.gauss(-3, 3), english=rng.random() < 0.8)] for _ in range(22_000)]
    profile = fit_thresholds(Profile.default(), rows[:2000], Budget(block=0.02, vote=0.2))
    levels = [row[0].reading(profile).level for row in rows[2000:]]
    assert 0.005 < levels.count("flagrant") / len(levels) <= 0.02
    assert 0.8 <= levels.count("clear") / len(levels) < 0.86


def test_tame_traffic_does_not_get_clear_text_blocked():
    profile = fit_thresholds(Profile.default(), [[scored(-9)]] * 400, Budget())
    assert profile.flagrant == Profile.default().doubtful


def test_a_vote_budget_below_the_unreadable_share_is_refused():
    rows = [[scored(-5)]] * 300 + [[Evidence(unreadable=LANGUAGE)]] * 100
    with pytest.raises(InputError, match=r"25\.0% of the rows are always voted on"):
        fit_thresholds(Profile.default(), rows, Budget())


@pytest.mark.parametrize("share", [0, 1, 5, -0.1, math.nan])
def test_a_budget_is_a_share(share):
    with pytest.raises(ConfigError):
        Budget(block=share)
