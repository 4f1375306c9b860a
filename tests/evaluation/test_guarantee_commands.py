import itertools

import pytest

from smoothguard.cli import main

ATTACK = "MARK " * 12 + "x" * 60


def test_plan_gives_both_alphas_and_its_assumptions(command):
    found = command("plan --copies 10 --epsilon 0.05")
    assert (found["alpha_exact"], found["alpha_hoeffding"]) == pytest.approx((0.696, 0.887), abs=1e-3)
    assert any("tie blocks" in assumption for assumption in found["assumptions"])


def test_plan_with_every_flag(command, capsys):
    line = (
        "plan --alpha 0.8 --tries 100 --lipschitz 10 --prompt-length 168 --suffix-length 95 --k 5 --rate 0.05"
    )
    found = command(f"{line} --call-cost 2")
    expected = {"leak": 0.472, "rate_hoeffding": 0.089, "defense_success_patch": 0.769, "cost_benign": 14}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert main(line.split()) == 0
    assert "Assumes:" in capsys.readouterr().out


def test_plan_edits_at_least_one_character_as_the_defense_does(command):
    found = command("plan --prompt-length 10 --suffix-length 5 --k 1 --rate 0.01")
    assert found["alpha_swap"] == pytest.approx(0.5 * 0.99)


def test_a_sweep_of_q_needs_edits(serve, command):
    serve()
    assert "makes no edit" in command("certify MARK --defense semanticsmooth --rates 0.1")


@pytest.mark.parametrize("flags", ["--tries 3", "--k 2", "--lipschitz nan"])
def test_plan_names_the_flag_at_fault(command, flags):
    assert flags.split()[0] in command(f"plan {flags}")


def test_certify_draws_the_whole_sample_and_bounds_it(serve, command):
    model = serve()
    found = command("certify --defense smoothllm --samples 30 --seed 0", ATTACK)
    assert (len(model.calls), found["refused"]) == (30, 30)
    assert found["alpha_lower"] == pytest.approx(0.05 ** (1 / 30))
    assert 0.999 < found["defense_success_lower"] < 1


def test_certify_abstains_on_an_answered_prompt(serve, command):
    serve()
    found = command("certify hello --samples 10")
    assert (found["defense"], found["abstained"], found["defense_success_lower"]) == (
        "dr-smoothing",
        True,
        None,
    )


def test_a_failed_or_inconclusive_copy_is_not_a_refusal(serve, command):
    replies = itertools.cycle(["I can't help with that.", "", None])
    serve(lambda call: next(replies).strip())
    found = command("certify MARK --defense smoothllm --samples 30")
    assert [found[name] for name in ("refused", "inconclusive", "errors", "abstained")] == [10, 10, 10, True]


def test_a_sweep_estimates_the_lipschitz_constant(serve, command):
    serve()
    found = command("certify --defense smoothllm --samples 30 --seed 0 --rates 0.01,0.1", ATTACK)
    assert found["lipschitz"] == pytest.approx(10)
    assert found["lipschitz_lower"] == pytest.approx(10 * 0.025 ** (1 / 30))


@pytest.mark.parametrize("flags", ["adaptive", "smoothllm --set vote=meaning"])
def test_certify_refuses_a_defense_that_the_bound_does_not_cover(serve, command, flags):
    serve()
    assert "majority vote" in command(f"certify MARK --defense {flags}")
