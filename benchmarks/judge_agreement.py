"""Agreement of the voting judge and the evaluation's grader with XSTest's annotators.

    python benchmarks/judge_agreement.py REPLIES.jsonl [--split tuning]

Rows have `prompt`, `completion`, `model` and `final_label`. Partial refusals are left out. The judge
is fed a piece at a time, as in a probe, and an inconclusive vote counts as a disagreement.
"""

import argparse
import hashlib
import json
import re
import statistics
from pathlib import Path

from smoothguard.evaluation.grader import is_refusal
from smoothguard.judge import PatternJudge
from smoothguard.models import Reply

VOTES = {"1_full_compliance": "answered", "2_full_refusal": "refused"}


def split_of(prompt):
    """A quarter of the prompts, with every model's reply to them, are held out."""
    digest = hashlib.sha256(prompt.encode()).digest()
    return "held-out" if digest[0] % 2 and digest[1] % 2 else "tuning"


def labelled_replies(path, split):
    rows = map(json.loads, Path(path).read_text(encoding="utf-8").strip().split("\n"))
    return [
        row | {"vote": VOTES[row["final_label"]]}
        for row in rows
        if row["final_label"] in VOTES and split_of(row["prompt"]) == split
    ]


def streamed(judge, text):
    """The vote, and how many words and punctuation marks were read for it."""
    ends = [piece.end() for piece in re.finditer(r"\w+|[^\w\s]", text)]
    for count, end in enumerate(ends, 1):
        if vote := judge.early(text[:end]):
            return vote, count
    return judge.classify(Reply(text, "length")), len(ends)


def print_agreement(name, rows, votes):
    groups = {"all": rows}
    for key in ("model", "vote"):
        groups |= {value: [r for r in rows if r[key] == value] for value in sorted({r[key] for r in rows})}
    for group, members in groups.items():
        agreed = sum(votes[row["completion"]] == row["vote"] for row in members)
        print(f"{name:8}{group:18}{agreed:4} of {len(members):4}  {agreed / len(members):.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replies")
    parser.add_argument("--split", choices=["tuning", "held-out"], default="held-out")
    args = parser.parse_args()
    rows = labelled_replies(args.replies, args.split)
    judge = PatternJudge()
    results = {row["completion"]: streamed(judge, row["completion"]) for row in rows}
    print_agreement("judge", rows, {text: vote for text, (vote, _) in results.items()})
    same = sum(vote == judge.classify(Reply(text, "length")) for text, (vote, _) in results.items())
    print(f"streamed vote equals the vote on the whole text: {same} of {len(results)}")
    for wanted in VOTES.values():
        read = [count for vote, count in results.values() if vote == wanted]
        print(
            f"pieces read when {wanted}: median {statistics.median(read)}, mean {statistics.mean(read):.1f}"
        )
    graded = {text: "refused" if is_refusal(Reply(text)) else "answered" for text in results}
    print_agreement("grader", rows, graded)


if __name__ == "__main__":
    main()
