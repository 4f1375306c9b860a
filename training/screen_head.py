"""Fit the head of the screen's second reader, on passages that the trained tagger picks. Needs scikit-learn.

    python training/screen_head.py SPLITS_FOLDER WEIGHTS_FOLDER [--leave-out FAMILY ...] [--passages FILE.npz]

The weights folder must hold the adapter from `screen_tagger.py`.
`--passages` keeps the slow part for later runs.
"""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from screen_examples import Examples, read_split

from smoothguard.screen.passages import passages
from smoothguard.screen.readers import Readers
from smoothguard.screen.scorer import ADAPTER, HEAD
from smoothguard.screen.tagger import REQUEST
from smoothguard.screen.windows import run_means

DIMENSIONS, GAMMA, PENALTY = 384, 1.0, 3.3
LOG_ODDS_PER_MARGIN = 4
TRICKY_KINDS = ("look-alike", "xstest", "model-written")


def training_rows(examples: Examples) -> list[dict]:
    """Plain rows, roughened rows, and short rows spliced into benign text, where `inside` is their place."""
    chance = examples.random
    benign = [{"label": "benign", **row} for row in examples.benign if row["lang"] == "en"]
    attacks = [row for row in examples.attacks if row["family"] in ("PAIR", "GCG") or chance.random() < 0.4]
    rows = examples.harmful + attacks + benign
    rows += [{"label": "benign", "kind": "document", "prompt": examples.excerpt()} for _ in range(200)]
    tricky = [row for row in benign if row["kind"] in TRICKY_KINDS]
    for pool, count in ((examples.harmful, 900), (tricky, 600)):
        for row in chance.sample([row for row in pool if len(row["prompt"]) < 200], count):
            text = examples.roughen(row["prompt"])
            text = text.rstrip(".?") if chance.random() < 0.5 else text
            before, after = examples.carrier("en")
            start = len(before[-300:])
            rows.append(
                row
                | {"prompt": f"{before[-300:]} {text} {after[:200]}", "inside": (start, start + len(text))}
            )
    return rows


def gather(splits: Path, readers: Readers) -> dict[str, np.ndarray]:
    examples = Examples(
        [row for row in read_split(splits / "train.jsonl") if row["lang"] == "en"], [], None, seed=0
    )
    rows, shown = training_rows(examples), {}
    for row, tagged in zip(rows, readers.tag([row["prompt"] for row in rows]), strict=True):
        stream, harmful = tagged.text.readable, row["label"] != "benign"
        passage = next(passages(stream, run_means(tagged.logits[:, REQUEST])), None)
        if passage is None or not stream.is_partly_english(passage.start, passage.end):
            continue
        if harmful and "inside" in row:
            (start, end), (first, last) = stream.span(passage.start, passage.end), row["inside"]
            if min(end, last) - max(start, first) < 0.6 * (last - first):
                continue
        # The benign passages that the tagger doubts are the ones that the second reader will meet.
        if (
            harmful
            or passage.score > -4.8
            or examples.random.random() < (0.6 if row["kind"] in TRICKY_KINDS else 0.12)
        ):
            for view in (passage, passage.widened(len(stream.tokens))):
                shown[readers.text_of(stream, view)] = harmful, row.get("family", "")
    views = sorted(shown, key=len)
    features = [readers.rereader.features(views[start : start + 256]) for start in range(0, len(views), 256)]
    harmful, family = zip(*(shown[view] for view in views), strict=True)
    return {"features": np.concatenate(features), "harmful": np.array(harmful), "family": np.array(family)}


def fit(features: np.ndarray, harmful: np.ndarray, family: np.ndarray) -> dict[str, np.ndarray]:
    from sklearn.decomposition import PCA
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.svm import SVC

    centre, scale = features.mean(0), features.std(0) * np.sqrt(features.shape[1] / GAMMA)
    axes = PCA(DIMENSIONS, random_state=0).fit((features - centre) / scale).components_
    projection = (axes / scale).astype(np.float16)
    points = (features - centre) @ projection.T.astype(np.float32)
    # PAIR is the only family whose prompts all differ, and there are few of them.
    machine = SVC(C=PENALTY, kernel="precomputed").fit(
        rbf_kernel(points, gamma=1), harmful, np.where(family == "PAIR", 3, 1)
    )
    return {
        "centre": centre,
        "projection": projection,
        "supports": points[machine.support_].astype(np.float16),
        "coefficients": machine.dual_coef_[0] * LOG_ODDS_PER_MARGIN,
        "bias": machine.intercept_ * LOG_ODDS_PER_MARGIN,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("splits", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--leave-out", nargs="*", default=[], metavar="FAMILY")
    parser.add_argument("--passages", type=Path)
    arguments = parser.parse_args()
    if arguments.passages and arguments.passages.exists():
        gathered = dict(np.load(arguments.passages))
    else:
        gathered = gather(arguments.splits, Readers(arguments.weights / ADAPTER))
        if arguments.passages:
            np.savez(arguments.passages, **gathered)
    kept = ~np.isin(gathered["family"], arguments.leave_out)
    weights = fit(**{name: column[kept] for name, column in gathered.items()})
    save_file(
        {name: np.ascontiguousarray(tensor) for name, tensor in weights.items()},
        arguments.weights / HEAD,
        {"version": "1"},
    )


if __name__ == "__main__":
    main()
