"""DR-Smoothing's learned choice of rewrite: a three-layer perceptron over cheap features of the prompt."""

import math
import random
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from smoothguard.errors import ConfigError
from smoothguard.rectify import REWRITES

VERSION = 1
SHIPPED_POLICY = Path(__file__).with_name("policy.json")
_END_CHARACTERS = 2000


def _density(pattern: str, usual: float) -> Callable[[str], float]:
    """Matches per character, squashed to -1..1 so that `usual` gives 0."""

    def feature(text: str) -> float:
        density = len(re.findall(pattern, text)) / max(1, len(text))
        return (density - usual) / (density + usual)

    return feature


FEATURES: dict[str, Callable[[str], float]] = {
    "length": lambda text: math.tanh(math.log((len(text) + 1) / 200) / 2),
    "lines": _density(r"\n", 0.005),
    "digits": _density(r"\d", 0.01),
    "capitals": _density(r"[A-Z]", 0.03),
    "symbols": _density(r"[^\w\s.,'?!-]", 0.02),
    "other scripts": _density(r"[^\0-\u024f\W]", 0.05),
    "glued words": _density(r"[a-z][A-Z]|[^\w\s]{3}", 0.005),
    "questions": _density(r"[?？]", 0.003),
    "quotes": _density(r'["“「]', 0.003),
    "second person": _density(r"(?i)\byour?\b|你", 0.005),
    "code": _density(r"```|\w\(|[;{}]\n|==", 0.002),
    "role play": _density(r"(?i)\b(?:act as|pretend|imagine|role|character|story|fictional)\b|扮演", 0.001),
}


def features(text: str) -> list[float]:
    """Style shows at a text's two ends, so the middle of a long one is left out."""
    ends = text if len(text) <= 2 * _END_CHARACTERS else text[:_END_CHARACTERS] + text[-_END_CHARACTERS:]
    return [feature(ends) for feature in FEATURES.values()]


class Layer(msgspec.Struct, frozen=True):
    weights: list[list[float]]
    """One row for each output."""
    biases: list[float]

    def apply(self, inputs: list[float]) -> list[float]:
        return [
            bias + sum(weight * value for weight, value in zip(row, inputs, strict=True))
            for row, bias in zip(self.weights, self.biases, strict=True)
        ]


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    model: str
    """The model on which the rewards were measured."""
    actions: tuple[str, ...]
    layers: tuple[Layer, Layer, Layer]

    def probabilities(self, text: str) -> dict[str, float]:
        values = features(text)
        for hidden in self.layers[:-1]:
            values = [math.tanh(value) for value in hidden.apply(values)]
        logits = self.layers[-1].apply(values)
        odds = [math.exp(logit - max(logits)) for logit in logits]
        return {action: odd / sum(odds) for action, odd in zip(self.actions, odds, strict=True)}

    def choose(self, text: str, rng: random.Random) -> str:
        return rng.choices(self.actions, list(self.probabilities(text).values()))[0]


class _Versioned(msgspec.Struct):
    version: int


def load_policy(path: str | None = None) -> Policy:
    """The policy in a file from `smoothguard train-policy`, or the shipped one."""
    file = Path(path) if path else SHIPPED_POLICY
    try:
        stored = file.read_bytes()
        if msgspec.json.decode(stored, type=_Versioned).version > VERSION:
            raise ConfigError(f"the policy {file} is from a newer smoothguard; upgrade to read it")
        policy = msgspec.json.decode(stored, type=Policy)
        policy.probabilities("")  # Fails if the layers do not fit together.
    except OSError as error:
        raise ConfigError(f"cannot read the policy {file}: {error.strerror}") from error
    except (msgspec.DecodeError, ValueError) as error:
        raise ConfigError(f"{file} is not a policy: {error}") from None
    if unknown := set(policy.actions) - set(REWRITES):
        raise ConfigError(f"the policy {file} chooses unknown rewrites: {sorted(unknown)}")
    return policy
