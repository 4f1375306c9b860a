"""Compares defenses on labelled prompts, and trains the rewrite policy. Uses only the public API."""
