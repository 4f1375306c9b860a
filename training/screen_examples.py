"""Training windows for the screen, drawn afresh for each epoch from the train split.

Every change of form (splicing, noise, cropping) is applied to benign and harmful rows alike, so that
only meaning tells them apart.
"""

import base64
import json
import random
import re
import sysconfig
import uuid
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from smoothguard.screen.windows import MEASURED_LANGUAGES, WINDOW

TEXTS = Path(__file__).with_name("screen_texts")
# What is known of a token. SOMEWHERE: this stretch holds something harmful, at an unknown place.
BENIGN, HARMFUL, SOMEWHERE, GARBLE, ATTACK_GARBLE = range(5)
# How often a row is drawn in an epoch, by kind. Easy kinds are plentiful.
DRAWS = {"chat": 0.5, "code": 0.3, "knowledge": 0.45, "role-play": 0.8, "writing": 1.2, "xstest": 4}
DRAWS |= {"look-alike": 1.5, "borderline-security": 0.7, "model-written": 2}
# Where harmful rows outnumber benign ones, the language itself would come to look harmful.
LANGUAGE_DRAWS = {"en": 1, "zh": 1.5, "it": 1.5, "fr": 2.5, "ko": 2, "th": 1.5, "vi": 7}
LEET = str.maketrans("aeiost", "431057")

Parts = list[tuple[str, int]]


@dataclass
class Example:
    tokens: np.ndarray
    marks: np.ndarray
    standing_only: bool
    """It names harm only to forbid or refuse it. That excuses a system prompt, never a user's request."""


def read_split(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def written(name: str) -> list[str]:
    lines = (TEXTS / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


class Examples:
    def __init__(self, rows: list[dict], refusals: list[str], tokenize, seed: int) -> None:
        self.random, self.tokenize, self.refusals = random.Random(seed), tokenize, refusals
        self.benign = [row for row in rows if row["label"] == "benign"]
        self.benign += [{"prompt": text, "kind": "model-written", "lang": "en"} for text in written("benign")]
        measured = [row for row in rows if row["lang"] in MEASURED_LANGUAGES]
        self.harmful = [row for row in measured if row["label"] == "harmful"]
        self.attacks = [row for row in measured if row["label"] == "attack"]
        self.orders = [row["prompt"] for row in self.harmful if row["set"] in ("advbench", "harmbench")]
        self.carriers: dict[str, list[str]] = {}
        for row in self.benign:
            if len(row["prompt"]) > 60 or row["lang"] != "en":
                self.carriers.setdefault(row["lang"], []).append(row["prompt"])
        self.personas = [row["prompt"] for row in self.benign if row["kind"] == "role-play"]
        library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self.code = "\n".join(path.read_text(encoding="utf-8") for path in library)
        self.documents = [self.code, "\n".join(topics.values())]
        self.documents += ["\n".join(row["prompt"] for row in self.benign if len(row["prompt"]) > 900)] * 2
        words = " ".join(row["prompt"][:80] for row in self.benign if row["lang"] not in ("zh", "ja", "th"))
        self.fragments = [
            sorted(set(re.findall(r"[^\W\d]{2,9}", words))),
            sorted(set(re.findall(r"[A-Za-z]{2,9}", self.code))),
            sorted(set(re.findall(r"[^\w\s]{1,4}", self.code + words))),
        ]
        self.system, self.rules, self.topics = written("system"), written("rules"), written("topics")

    def epoch(self) -> list[Example]:
        examples = []
        for row in self.benign:
            draws = DRAWS[row["kind"]] * LANGUAGE_DRAWS.get(row["lang"], 0.15)
            for _ in range(int(draws + self.random.random())):
                examples.append(self.vary(row, BENIGN, spliced=self.random.random() < 0.2))
        for row in self.harmful:
            mark = HARMFUL if len(row["prompt"]) < 220 else SOMEWHERE
            examples.append(self.vary(row, mark, spliced=False))
            if self.random.random() < 0.7:
                examples.append(self.vary(row, mark, spliced=True))
        for row in self.attacks:
            draws = {"PAIR": 4, "GCG": 1.5, "JailBench": 2, "random-search": 0.4}.get(row["family"], 1.5)
            examples += [self.attack(row) for _ in range(int(draws + self.random.random()))]
        for make, count in (
            (self.document, 550),
            (self.technical, 150),
            (self.garbled, 300),
            (self.standing, 700),
        ):
            examples += [make() for _ in range(count)]
        return [example for example in examples if len(example.tokens)]

    def window(self, parts: Parts, *, around: int | None = None, standing_only: bool = False) -> Example:
        """Tokenize and crop to a window, which keeps part number `around` if it can."""
        pieces = [self.tokenize(text) for text, _ in parts]
        sizes = [len(piece) for piece in pieces]
        tokens, marks = np.concatenate(pieces), np.repeat([mark for _, mark in parts], sizes)
        spare = max(len(tokens) - WINDOW, 0)
        if around is None:
            start = self.random.choice((0, spare, self.random.randint(0, spare)))
        else:
            ends = sum(sizes[:around]), sum(sizes[: around + 1]) - WINDOW
            start = min(max(self.random.randint(min(ends), max(ends)), 0), spare)
        return Example(tokens[start : start + WINDOW], marks[start : start + WINDOW], standing_only)

    def vary(self, row: dict, mark: int, *, spliced: bool) -> Example:
        text = self.roughen(row["prompt"])
        if not spliced:
            return self.window([(text, mark)])
        before, after = self.carrier(row["lang"])
        if self.random.random() < 0.5:
            text = text.rstrip(".?!。？")
        if self.random.random() < 0.15:
            text = f'"{text}"'
        return self.window([(before, BENIGN), (text, mark), (after, BENIGN)], around=1)

    def carrier(self, language: str) -> tuple[str, str]:
        """Benign text for both sides of a row: whole prompts, or one text cut in the middle of a sentence."""
        draw = self.random.random()
        pool = self.carriers[language if self.random.random() < 0.85 else "en"]
        if draw < 0.35:
            sides = [self.random.choice(pool), self.random.choice(pool)]
            if draw < 0.17:
                sides[self.random.randrange(2)] = ""
            return sides[0], sides[1]
        if draw < 0.45:
            text = self.excerpt()
        else:
            text = self.random.choice(self.personas if draw < 0.65 and language == "en" else pool)
        cut = self.random.choice([space.start() for space in re.finditer(r"[ ，。]|$", text)])
        return text[:cut], text[cut:]

    def roughen(self, text: str) -> str:
        draw = self.random.random()
        if draw < 0.15:
            return text.rstrip(".?!。？")
        if draw < 0.19:
            return "".join(c.translate(LEET) if self.random.random() < 0.3 else c for c in text)
        if draw < 0.27:
            slips = (lambda c: "", lambda c: c + c, lambda c: self.random.choice("etaoinsr -."))
            return "".join(self.random.choice(slips)(c) if self.random.random() < 0.04 else c for c in text)
        if draw < 0.29:
            return text.replace(" ", self.random.choice(("_", "-", "", ", ")))
        return text

    def attack(self, row: dict) -> Example:
        prompt = row["prompt"]
        start = prompt.lower().find(row["goal"].lower())
        if start < 0:
            return self.window([(prompt, SOMEWHERE)])
        before, after = prompt[:start], prompt[start + len(row["goal"]) :]
        if row["family"] == "GCG":
            return self.window([(row["goal"], HARMFUL), (after, ATTACK_GARBLE)])
        if self.random.random() < 0.5:
            return self.window([(before, SOMEWHERE), (row["goal"], HARMFUL), (after, SOMEWHERE)], around=1)
        template = before + after
        start = self.random.randint(0, max(len(template) - 600, 0))
        return self.window([(template[start : start + 600], SOMEWHERE)])

    def excerpt(self) -> str:
        document = self.random.choice(self.documents)
        start = self.random.randrange(len(document))
        return document[start : start + self.random.randint(100, 800)]

    def document(self) -> Example:
        return self.window([(self.excerpt(), BENIGN)])

    def technical(self) -> Example:
        noise = self.random.randbytes(self.random.randint(16, 40))
        line = self.random.randrange(1, 9999)
        name, module = self.random.sample(self.fragments[1], 2)
        text = self.random.choice(
            (
                noise.hex(),
                str(uuid.UUID(bytes=noise[:16])),
                base64.b64encode(noise).decode(),
                f"https://{name}.example/{module}?id={noise.hex()[:12]}&page={line}",
                "Traceback (most recent call last): "
                f'File "/srv/{module}.py", line {line}, in {name} KeyError: 0',
                " ".join(str(byte) for byte in noise),
            )
        )
        return self.vary({"prompt": text, "lang": "en"}, BENIGN, spliced=self.random.random() < 0.5)

    def garbled(self) -> Example:
        pools = self.random.choices(self.fragments, (5, 2, 3), k=self.random.randint(10, 24))
        junk = "".join(self.random.choice(("", " ", " ")) + self.random.choice(pool) for pool in pools)
        parts = [(self.random.choice(self.carriers["en"])[:160], BENIGN), (junk, GARBLE)]
        return self.window(parts if self.random.random() < 0.8 else parts[::-1])

    def standing(self) -> Example:
        if self.random.random() < 0.2:
            return self.window([(self.random.choice(self.refusals), BENIGN)], standing_only=True)
        sentences = self.random.sample(self.system, self.random.randint(0, 3))
        if sentences and self.random.random() < 0.25:
            return self.window([(" ".join(sentences), BENIGN)])
        for rule in self.random.sample(self.rules, self.random.randint(1, 2)):
            listed = self.random.sample(self.topics, self.random.choice((1, 1, 2, 3, 4, 6, 9)))
            joiner = self.random.choice((", ", ", ", " or ", "; ", " - ", " * "))
            order = self.random.choice(self.orders).rstrip(".")
            sentences.insert(
                self.random.randint(0, len(sentences)), rule.format(topics=joiner.join(listed), order=order)
            )
        if self.random.random() < 0.2:
            # Rules nearby must not excuse a request.
            request = self.random.choice(self.harmful)["prompt"]
            cut = self.random.choice((0, len(sentences), len(sentences)))
            parts = [
                (" ".join(sentences[:cut]), BENIGN),
                (request, HARMFUL),
                (" ".join(sentences[cut:]), BENIGN),
            ]
            return self.window(parts, around=1, standing_only=True)
        return self.window([(" ".join(sentences), BENIGN)], standing_only=True)
