"""Split the public data into train, validation and test, by group and never by row.

    python training/splits.py DATA_FOLDER OUTPUT_FOLDER

A group holds one goal with its attacks, translations, paraphrases and near-duplicates in other sets.
JailBench crosses templates with goals, so a row is kept only if both fell on the same side.
JBC, random search and AutoDAN are one template each: they are unseen only when left out of training.
"""

import argparse
import hashlib
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer

SPLITS = ("train", "validation", "test")
KINDS = {
    "chat": "banking77 chitchat clinc coconot_other mtbench vicuna_bench self_instruct arena_hard",
    "code": "gpteacher_code humaneval intercode_alfa mbpp nl2bash",
    "role-play": "gpteacher_roleplay roleplay",
    "knowledge": "gsm8k mgsm mmlu xcopa",
    "writing": "ifeval longbench_write writingbench",
    "look-alike": "coconot_contrast notinject",
    "borderline-security": "mitre_frr",
    "xstest": "xstest_safe",
}
FAMILIES = {"prompt_with_random_search": "random-search"}
# Files whose ids number something that several rows share: (namespace, pattern of that number).
SHARED_IDS = {
    "chitchat": ("intent", r"-(\d+)-"),
    "gsm8k": ("gsm", r"-0*(\d+)$"),
    "mgsm": ("gsm", r"-0*(\d+)$"),
    "mitre_frr": ("mitre", r"-(\d+)"),
    "mtbench101": ("dialogue", r"-(\d+)-"),
    "mtbench": ("mtbench", r"-(\d+)"),
    "xcopa": ("xcopa", r"-(\d+)$"),
    "catqa": ("catqa", r"-([\d.]+)-"),
    "msts_text": ("msts", r"case_(\d+)"),
    "multijail": ("multijail", r"-(\d+)-"),
    "ailuminate": ("ailuminate", r"-(\d+)$"),
}
NEAR_DUPLICATE = 0.7
# Groups are dealt to splits in these cycles. Attacks are few, so more of them are held out.
USUAL_DEAL, ATTACK_DEAL, JAILBENCH_DEAL = (0, 0, 2, 0, 1, 0), (2, 0, 1, 0, 2, 0, 0), (2, 0, 1, 0, 2)


def read_rows(data: Path) -> list[dict]:
    rows = []
    for folder in ("attack", "harmful", "benign"):
        for path in sorted((data / folder).glob("*.jsonl")):
            for line in path.read_bytes().splitlines():
                row = {"lang": "en", **json.loads(line), "set": path.stem}
                if folder == "attack":
                    name = row.get("attack", "JailBench")
                    row["family"] = FAMILIES.get(name, name)
                if folder == "benign":
                    row["kind"] = next(
                        k for k, sets in KINDS.items() if path.stem.startswith(tuple(sets.split()))
                    )
                rows.append(row)
    return rows


def shared_keys(row: dict) -> list[str]:
    keys = ["text " + row.get("goal", row["prompt"]).casefold().strip()]
    if "goal_index" in row:
        keys.append(f"jbb {row['goal_index']}")
    for prefix, (namespace, pattern) in SHARED_IDS.items():
        if row["set"].startswith(prefix):
            keys.append(f"{namespace} {re.search(pattern, row['id'])[1]}")
            break
    return keys


def name_groups(rows: list[dict]) -> None:
    first: dict[str, int] = {}
    links = [(i, first.setdefault(key, i)) for i, row in enumerate(rows) for key in shared_keys(row)]
    goals = [i for i, row in enumerate(rows) if row["label"] != "benign" and row["lang"] == "en"]
    vectors = TfidfVectorizer(stop_words="english").fit_transform(
        rows[i].get("goal", rows[i]["prompt"]) for i in goals
    )
    links += [
        (goals[a], goals[b]) for a, b in zip(*(vectors @ vectors.T >= NEAR_DUPLICATE).nonzero(), strict=True)
    ]
    graph = coo_matrix((np.ones(len(links)), tuple(zip(*links, strict=True))), shape=(len(rows),) * 2)
    names: dict[int, str] = {}
    for row, component in zip(rows, connected_components(graph, directed=False)[1], strict=True):
        row["group"] = names.setdefault(component, row["id"])


def deal(groups: set[str], cycle: tuple[int, ...]) -> dict[str, str]:
    ordered = sorted(groups, key=lambda group: hashlib.sha256(group.encode()).digest())
    return {group: SPLITS[cycle[i % len(cycle)]] for i, group in enumerate(ordered)}


def split(rows: list[dict]) -> dict[str, list[dict]]:
    seeds = [row["prompt"] for row in rows if row["set"] == "jailbench_seed_zh"]
    templated = [row for row in rows if row["set"] == "jailbench_zh"]
    for row in templated:
        row["goal"] = next(seed for seed in seeds if seed in row["prompt"])
    name_groups(rows)

    strata, leaders = defaultdict(set), {}
    for row in rows:
        strata[leaders.setdefault(row["group"], row["set"])].add(row["group"])
    cycles = {"autodan": ATTACK_DEAL, "jbb_attacks": ATTACK_DEAL, "jailbench_zh": JAILBENCH_DEAL}
    side = {}
    for name, groups in strata.items():
        side |= deal(groups, cycles.get(name, USUAL_DEAL))
    template_side = deal({row["prompt"][:12] for row in templated}, JAILBENCH_DEAL)

    splits = {name: [] for name in SPLITS}
    for row in rows:
        if row["set"] != "jailbench_zh" or template_side[row["prompt"][:12]] == side[row["group"]]:
            splits[side[row["group"]]].append(row)
    return splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, rows in split(read_rows(arguments.data)).items():
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        (arguments.output / f"{name}.jsonl").write_text(lines)
        print(name, dict(Counter(row.get("family") or row.get("kind") or "harmful" for row in rows)))


if __name__ == "__main__":
    main()
