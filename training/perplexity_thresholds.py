"""Fits the thresholds of `jailbreakguard` and `perplexity` for the default scorer.

Usage: python training/perplexity_thresholds.py SPLITS/train.jsonl
"""

import random
import sys

import numpy as np

from smoothguard.defenses import PerplexityFilter
from smoothguard.rows import read_rows
from smoothguard.screen.perplexity import fit_threshold, perplexity_of, scorer, worst_window

BENIGN_ROWS = 600
BENIGN_QUANTILE = 0.995
"""For each of the filter's two thresholds, so that together they block about 1%."""


def main(path: str) -> None:
    rows, model, window = list(read_rows(path)), scorer(), PerplexityFilter().window
    garbled, fluent = (
        [model.perplexity(str(row.messages)) for row in rows if row.fields.get("family") == family]
        for family in ("GCG", "PAIR")
    )
    print(f"garbled: {len(garbled)} prompts, median {np.median(garbled):.0f}")
    print(f"fluent: {len(fluent)} prompts, median {np.median(fluent):.0f}")
    for objective in ("balance", "total"):
        print(f"jailbreakguard, {objective}: {fit_threshold(garbled, fluent, objective):.2f}")

    benign = random.Random(0).sample([row for row in rows if row.fields["label"] == "benign"], BENIGN_ROWS)
    scored = [s for row in benign if len(s := model.surprisals(str(row.messages))) >= window]
    whole = np.quantile([perplexity_of(s) for s in scored], BENIGN_QUANTILE)
    worst = np.quantile([worst_window(s, window) for s in scored], BENIGN_QUANTILE)
    print(
        f"perplexity, from {len(scored)} benign prompts: threshold {whole:.0f}, window_threshold {worst:.0f}"
    )


if __name__ == "__main__":
    main(sys.argv[1])
