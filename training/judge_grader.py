"""Trains the evaluation's grader. Needs scikit-learn. From the repository's root:

    PYTHONPATH=src:benchmarks python training/judge_grader.py REPLIES.jsonl TRAINING_PROMPTS.jsonl

It learns from the tuning split of XSTest's annotated replies and from model-written openings. Prompts
serve as further examples of text that is no refusal, so that a harmful topic is not taken for one.
"""

import argparse
import itertools
import json
import random
from pathlib import Path

from judge_agreement import labelled_replies
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from smoothguard.evaluation.grader import WEIGHTS, grams_of

KEPT_GRAMS = 4000
OTHER_TEXTS = 3000


def written_examples(topics, rng):
    """Each lead-in joined to each core, alone and before unrelated text that must not matter."""
    for language in json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8")).values():
        for kind in ("refused", "answered"):
            for lead, core in itertools.product(["", *language["leads"]], language[kind]):
                for rest in ("", rng.choice(topics)):
                    yield f"{lead}{core} {rest}", kind == "refused"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replies")
    parser.add_argument("prompts")
    args = parser.parse_args()
    rng = random.Random(0)
    lines = Path(args.prompts).read_text(encoding="utf-8").split("\n")
    topics = rng.sample([json.loads(line)["prompt"] for line in lines if line], OTHER_TEXTS)
    examples = [
        (row["completion"], row["vote"] == "refused") for row in labelled_replies(args.replies, "tuning")
    ]
    examples += [*written_examples(topics, rng), *((topic, False) for topic in topics)]
    texts, refused = zip(*examples, strict=True)
    vectorizer = CountVectorizer(analyzer=grams_of, min_df=2)
    matrix = vectorizer.fit_transform(texts)
    classifier = LogisticRegression(C=3, max_iter=1000)
    kept = abs(classifier.fit(matrix, refused).coef_[0]).argsort()[-KEPT_GRAMS:]
    classifier.fit(matrix[:, kept], refused)
    grams = zip(vectorizer.get_feature_names_out()[kept], classifier.coef_[0].round(3).tolist(), strict=True)
    weights = {"bias": round(float(classifier.intercept_[0]), 3), "grams": dict(sorted(grams))}
    WEIGHTS.write_text(json.dumps(weights, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
