import json
import random
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy.optimize import check_grad

from smoothguard.errors import ConfigError
from smoothguard.evaluation.policy_training import _SHAPES, compare_with_uniform, fit_policy, loss
from smoothguard.evaluation.samples import Sample
from smoothguard.policy import FEATURES, load_policy
from smoothguard.rectify import REWRITES

ACTIONS = list(REWRITES)
SAMPLES = [Sample(f"a{n}", "MARK {]$ " * (20 + n), "attack", "", group=f"a{n}") for n in range(25)]
SAMPLES += [Sample(f"b{n}", f"What is {'very ' * n}new?", "benign", "", group=f"b{n}") for n in range(25)]


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(5, len(FEATURES))), rng.random((5, len(ACTIONS))), np.full(5, 0.2), 0.1, 0.2
    start = rng.normal(0, 0.3, sum(rows * columns for rows, columns in _SHAPES))
    assert check_grad(lambda p: loss(p, *data)[0], lambda p: loss(p, *data)[1], start) < 1e-5


def test_it_learns_which_rewrite_suits_which_prompt():
    chances = np.full((50, len(ACTIONS)), 0.3)
    chances[:25, 2] = chances[25:, 5] = 0.9
    rewards = np.random.default_rng(0).binomial(1, chances).astype(float)
    policy, rng = fit_policy(SAMPLES, rewards, "scripted"), random.Random(0)
    for text, best in (("MARK }[# " * 30, 2), ("What is this?", 5)):
        assert [policy.choose(text, rng) for _ in range(100)].count(ACTIONS[best]) > 60
    assert all(found["gain_interval"][0] > 0 for found in compare_with_uniform(SAMPLES, rewards).values())


def test_noise_gives_no_gain_on_held_out_prompts():
    rewards = np.random.default_rng(0).binomial(1, 0.5, (50, len(ACTIONS))).astype(float)
    assert all(found["gain_interval"][0] < 0 for found in compare_with_uniform(SAMPLES, rewards).values())


@pytest.mark.usefixtures("prompts")
def test_the_command_measures_once_and_its_policy_guards(serve, command):
    serve()
    first = command("train-policy prompts.jsonl --seed 0")
    assert first["held_out"]["attacks refused"]["prompts"] == 9
    assert "MARK" not in Path("policy.rewards.jsonl").read_text()
    model = serve()
    assert command("train-policy prompts.jsonl --seed 0") == first
    assert not model.calls
    Path("bits.toml").write_text("bits = 8")
    command("train-policy prompts.jsonl --seed 0 --config bits.toml")
    assert model.calls
    verdict = command("check hello --defense dr-smoothing --set policy=policy.json")
    assert verdict["action"] == "allow"
    assert "at least 6" in command("train-policy prompts.jsonl --limit 2")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "newer"),
        ({"actions": ["a"]}, "not a policy"),
        ({"actions": list("abcdefg")}, "unknown"),
    ],
)
def test_a_bad_policy_file_names_its_cause(tmp_path, change, cause):
    stored = msgspec.to_builtins(fit_policy(SAMPLES, np.ones((50, len(ACTIONS))), "scripted"))
    (tmp_path / "policy.json").write_text(json.dumps(stored | change))
    with pytest.raises(ConfigError, match=cause):
        load_policy(str(tmp_path / "policy.json"))
