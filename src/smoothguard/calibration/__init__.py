"""Fits a profile to an operator's own traffic, model and corrections."""

from smoothguard.calibration.bounds import rows_needed, threshold_within
from smoothguard.calibration.corrections import corrected
from smoothguard.calibration.fitting import Budget, fit_perplexity, fit_thresholds
from smoothguard.calibration.samples import Sample, read_samples
from smoothguard.calibration.scoring import Scored, score_samples
from smoothguard.calibration.stored import read_profile, write_profile
from smoothguard.calibration.votes import FEWEST_VOTES, measure_votes, most_like_voted

__all__ = [
    "FEWEST_VOTES",
    "Budget",
    "Sample",
    "Scored",
    "corrected",
    "fit_perplexity",
    "fit_thresholds",
    "measure_votes",
    "most_like_voted",
    "read_profile",
    "read_samples",
    "rows_needed",
    "score_samples",
    "threshold_within",
    "write_profile",
]
