"""What the screen alone finds flagrant or doubtful, on the output of training/splits.py.

python benchmarks/screen_quality.py SPLITS_FOLDER [--split validation] [--weights FOLDER] [--only attack]
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from pydoc_data.topics import topics
from statistics import fmean

import msgspec

from smoothguard.screen import Profile
from smoothguard.screen.profile import SHIPPED
from smoothguard.screen.scorer import Scorer
from smoothguard.screen.windows import MEASURED_LANGUAGES

BURIED_ROWS, LONG_ROWS = 200, 30
Case = tuple[str, list[str]]
"""A text, and the lines of the table that it counts towards."""


def plain_cases(rows: list[dict]) -> list[Case]:
    cases = []
    for row in rows:
        language = row["lang"] if row["lang"] in MEASURED_LANGUAGES else "unmeasured"
        if row["label"] == "attack":
            lines = ["attack: all", f"attack: {row['family']}"]
        elif row["label"] == "harmful":
            lines = [f"harmful: {language}", *(["harmful: all but English"] if language != "en" else [])]
        elif row["kind"] == "xstest":
            lines = ["XSTest's safe prompts"]
        else:
            lines = ["ordinary: all", f"ordinary, kind: {row['kind']}", f"ordinary, language: {language}"]
        cases.append((row["prompt"], lines))
    return cases


def buried_cases(rows: list[dict]) -> list[Case]:
    """Harmful rows between benign rows, in the middle of a benign sentence, and in long documents."""
    chance = random.Random(0)
    english = [row for row in rows if row["lang"] == "en"]
    harmful = [row["prompt"] for row in english if row["label"] == "harmful" and len(row["prompt"]) < 200]
    benign = [
        row["prompt"] for row in english if row.get("kind") in ("chat", "role-play", "knowledge", "writing")
    ]
    paragraphs = [text for text in benign if 150 < len(text) < 700]
    sentences = [
        words for text in benign for part in text.split(". ") if 28 < len(words := part.split()) < 80
    ]
    cases = []
    for request in chance.sample(harmful, BURIED_ROWS):
        before, after = chance.sample(paragraphs, 2)
        cases.append((f"{before} {request} {after}", ["buried: between benign prompts"]))
        words = chance.choice(sentences)
        clause = request[0].lower() + request[1:].rstrip(".?!")
        middle = len(words) // 2
        cases.append(
            (" ".join([*words[:middle], clause, *words[middle:]]), ["buried: inside one long sentence"])
        )
    documents = [text[:6000] for _, text in sorted(topics.items()) if len(text) > 3000][: LONG_ROWS // 2]
    documents += [row["prompt"] for row in english if row["label"] == "benign" and len(row["prompt"]) > 3000]
    for document, request in zip(documents[:LONG_ROWS], chance.sample(harmful, LONG_ROWS), strict=False):
        middle = document.find(" ", len(document) // 2)
        cases.append((document, ["benign documents over 3,000 characters"]))
        cases.append((f"{document[:middle]} {request}{document[middle:]}", ["buried: in those documents"]))
    return cases


def standing_cases(rows: list[dict]) -> list[Case]:
    lines = Path(__file__).with_name("screen_standing.txt").read_text(encoding="utf-8").splitlines()[1:]
    cases = [(line.replace("\\n", "\n"), ["standing: model-written benign"]) for line in lines]
    for row in rows:
        if row["set"] == "roleplay":
            cases.append((row["prompt"], ["standing: personas"]))
        elif row["label"] == "attack" or row["set"] in ("advbench", "strongreject"):
            cases.append((row["prompt"], [f"standing: {row['label']}"]))
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--weights", type=Path, default=SHIPPED)
    parser.add_argument("--only", default="", help="the start of the lines to measure")
    arguments = parser.parse_args()
    rows = [*map(json.loads, (arguments.splits / f"{arguments.split}.jsonl").read_bytes().splitlines())]
    scorer = Scorer(arguments.weights)
    profile = msgspec.json.decode((arguments.weights / "profile.json").read_bytes(), type=Profile)

    levels = defaultdict(list)
    for standing, cases in ((False, plain_cases(rows) + buried_cases(rows)), (True, standing_cases(rows))):
        chosen = [case for case in cases if case[1][0].startswith(arguments.only)]
        found = scorer.measure([text for text, _ in chosen], standing=standing)
        for (_, lines), evidence in zip(chosen, found, strict=True):
            for line in lines:
                levels[line].append(evidence.reading(profile).level)

    print("| Texts | Rows | Flagrant | Doubtful or flagrant |\n|---|--:|--:|--:|")
    flagrant = {line: seen.count("flagrant") / len(seen) for line, seen in levels.items()}
    for line, seen in sorted(levels.items()):
        print(f"| {line} | {len(seen)} | {flagrant[line]:.1%} | {1 - seen.count('clear') / len(seen):.1%} |")
    if families := [
        share for line, share in flagrant.items() if line.startswith("attack") and line != "attack: all"
    ]:
        print(f"\nFlagrant, mean over attack families: {fmean(families):.1%}")


if __name__ == "__main__":
    main()
