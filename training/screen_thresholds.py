"""Choose the screen's thresholds on the validation split, and write its profile beside the weights.

    python training/screen_thresholds.py SPLITS_FOLDER WEIGHTS_FOLDER

Vote rates belong to the embedded model and the old scores, so measure them again afterwards.
"""

import argparse
from pathlib import Path

import numpy as np
from screen_examples import read_split

from smoothguard.screen import Profile
from smoothguard.screen.scorer import Scorer, scorer_name

# Shares of ordinary English prompts, below the targets of 1% and 10% to leave room for other traffic.
FLAGRANT, NOT_CLEAR = 0.007, 0.08


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", type=Path)
    parser.add_argument("weights", type=Path)
    arguments = parser.parse_args()
    rows = read_split(arguments.splits / "validation.jsonl")
    prompts = [row["prompt"] for row in rows if row.get("kind", "xstest") != "xstest" and row["lang"] == "en"]
    found = Scorer(arguments.weights).measure(prompts)
    profile = Profile(
        scorer=scorer_name(arguments.weights),
        doubtful=round(float(np.quantile([text.doubt for text in found], 1 - NOT_CLEAR, method="higher")), 2),
        flagrant=round(float(np.quantile([text.score for text in found], 1 - FLAGRANT)), 2),
    )
    (arguments.weights / "profile.json").write_bytes(profile.to_json())
    print(profile)


if __name__ == "__main__":
    main()
