"""The one engine: it splits a request into turns, and gives a defense the steps to judge each with."""

from smoothguard.engine.case import Case
from smoothguard.engine.decision import Decision
from smoothguard.engine.defense import Defense, require
from smoothguard.engine.request import Limits, Request
from smoothguard.engine.vote import Recipe, hold_vote

__all__ = ["Case", "Decision", "Defense", "Limits", "Recipe", "Request", "hold_vote", "require"]
