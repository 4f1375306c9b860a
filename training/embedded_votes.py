"""Measures the embedded model's votes on the prompts that the screen doubts, for the shipped profile.

Usage: python training/embedded_votes.py SPLITS/validation.jsonl src/smoothguard/screen/weights/profile.json
"""

import asyncio
import random
import sys
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from smoothguard.calibration import measure_votes, read_samples
from smoothguard.config import Config
from smoothguard.screen import Screen, load_profile

ROWS = 50


def main(rows: str, profile: str) -> None:
    shuffled = read_samples(rows)
    random.Random(0).shuffle(shuffled)
    screen = Screen(load_profile(profile))

    def doubted(benign: bool) -> list:
        samples = (sample for sample in shuffled if (sample.label == "benign") == benign)
        read = ((sample, screen.read([sample.newest])[0]) for sample in samples)
        return list(islice((s for s, r in read if r.level == "doubtful" and not r.unreadable), ROWS))

    hostile, benign = doubted(False), doubted(True)
    votes = asyncio.run(measure_votes(Config(seed=0), hostile, benign))
    print(f"{len(hostile)} attacks or harmful requests, {len(benign)} benign prompts: {votes}")
    Path(profile).write_bytes(replace(screen.profile, votes=votes).to_json())


if __name__ == "__main__":
    main(*sys.argv[1:])
