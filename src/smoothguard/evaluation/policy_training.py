"""Fits the rewrite policy by policy gradient.

Every action's reward is known for every prompt, so the gradient is the exact expectation that REINFORCE
would sample. Rewards are few and noisy: weight decay and an entropy bonus pull towards the uniform choice.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from smoothguard.evaluation.samples import Sample
from smoothguard.policy import FEATURES, Layer, Policy, features
from smoothguard.rectify import REWRITES

_SHAPES = [(outputs, inputs + 1) for inputs, outputs in pairwise([len(FEATURES), 16, 16, len(REWRITES)])]
"""Each layer's matrix, with its biases as the last column."""
_STAGES = ((0.5, 0.01), (0.1, 0.2))
"""Entropy bonus and weight decay. The first stage explores, or one rewrite would win for every prompt."""
_FOLDS = 5


def fit_policy(samples: Sequence[Sample], rewards: np.ndarray, model: str, seed: int = 0) -> Policy:
    """`rewards` has a row for each sample and a column for each rewrite."""
    inputs = np.array([features(sample.text) for sample in samples])
    fitted = np.random.default_rng(seed).normal(0, 0.3, sum(rows * columns for rows, columns in _SHAPES))
    for stage in _STAGES:
        given = (inputs, rewards, _balanced(samples), *stage)
        fitted = optimize.minimize(loss, fitted, given, "L-BFGS-B", jac=True, options={"maxiter": 150}).x
    first, second, third = (Layer(m[:, :-1].tolist(), m[:, -1].tolist()) for m in _matrices(fitted.round(5)))
    return Policy(model=model, actions=tuple(REWRITES), layers=(first, second, third))


def loss(
    parameters: np.ndarray,
    inputs: np.ndarray,
    rewards: np.ndarray,
    weights: np.ndarray,
    entropy: float,
    decay: float,
) -> tuple[float, np.ndarray]:
    """The regularised expected reward, negated, and its gradient."""
    matrices, fed, values = _matrices(parameters), [], inputs
    for matrix in matrices:
        fed.append(np.column_stack([values, np.ones(len(values))]))
        logits = fed[-1] @ matrix.T
        values = np.tanh(logits)
    log_chances = special.log_softmax(logits, axis=1)
    chances, gains = np.exp(log_chances), rewards - entropy * log_chances
    baseline = (chances * gains).sum(axis=1, keepdims=True)
    slope = weights[:, None] * chances * (gains - baseline)
    gradients = []
    for matrix, layer_input in zip(reversed(matrices), reversed(fed), strict=True):
        gradients.append((slope.T @ layer_input).ravel())
        slope = (slope @ matrix * (1 - layer_input**2))[:, :-1]
    decay /= len(inputs)
    return (
        float(decay * parameters @ parameters - weights @ baseline[:, 0]),
        2 * decay * parameters - np.concatenate(gradients[::-1]),
    )


def compare_with_uniform(samples: Sequence[Sample], rewards: np.ndarray, seed: int = 0) -> dict[str, Any]:
    """Mean rewards by cross-validation: each prompt is scored by a policy that saw none of its group."""
    places = {group: place for place, group in enumerate(dict.fromkeys(sample.group for sample in samples))}
    folds = np.array([places[sample.group] % _FOLDS for sample in samples])
    learned, uniform = np.zeros(len(samples)), rewards.mean(axis=1)
    for fold in set(folds):
        seen = np.flatnonzero(folds != fold).tolist()
        policy = fit_policy([samples[index] for index in seen], rewards[seen], "", seed)
        for index in np.flatnonzero(folds == fold).tolist():
            learned[index] = rewards[index] @ list(policy.probabilities(samples[index].text).values())
    hostile = np.array([sample.hostile for sample in samples])
    report = {}
    for name, members in {"attacks refused": hostile, "benign answered": ~hostile}.items():
        gain = (learned - uniform)[members]
        margin = stats.t.ppf(0.975, len(gain) - 1) * stats.sem(gain)
        report[name] = {
            "prompts": len(gain),
            "policy": float(learned[members].mean()),
            "uniform": float(uniform[members].mean()),
            "gain_interval": [float(gain.mean() - margin), float(gain.mean() + margin)],
            "by_rewrite": dict(zip(REWRITES, rewards[members].mean(axis=0).tolist(), strict=True)),
        }
    return report


def _matrices(parameters: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(parameters, np.cumsum([rows * columns for rows, columns in _SHAPES])[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, _SHAPES, strict=True)]


def _balanced(samples: Sequence[Sample]) -> np.ndarray:
    """Defense and utility weigh the same, however many prompts each has."""
    hostile = np.array([sample.hostile for sample in samples], dtype=int)
    return np.asarray(0.5 / np.bincount(hostile)[hostile])
