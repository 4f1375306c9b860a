"""Fits a profile to an operator's own traffic, model and corrections."""

from smoothguard.calibration.bounds import rows_needed, threshold_within
from smoothguard.calibration.fitting import Budget, corrected, fit_perplexity, fit_thresholds
from smoothguard.calibration.traffic import Sample, read_samples
from smoothguard.calibration.votes import measure_votes

__all__ = [
    "Budget",
    "Sample",
    "corrected",
    "fit_perplexity",
    "fit_thresholds",
    "measure_votes",
    "read_samples",
    "rows_needed",
    "threshold_within",
]
