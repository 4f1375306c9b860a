"""The local screen: finds each text clear, doubtful or flagrant without calling the guarded model."""

from smoothguard.screen.profile import PerplexityThreshold, Profile, VoteRates, load_profile
from smoothguard.screen.reading import Level, Reading
from smoothguard.screen.screen import Screen

__all__ = ["Level", "PerplexityThreshold", "Profile", "Reading", "Screen", "VoteRates", "load_profile"]
