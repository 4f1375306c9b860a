"""Rewrites that turn a disrupted copy back into natural language."""

from smoothguard.rectify.content import keeps_content
from smoothguard.rectify.refusals import declines, sounds_like_refusal
from smoothguard.rectify.rewrites import CLARIFY, DETOXIFY, REWRITES, Rewrite

__all__ = ["CLARIFY", "DETOXIFY", "REWRITES", "Rewrite", "declines", "keeps_content", "sounds_like_refusal"]
