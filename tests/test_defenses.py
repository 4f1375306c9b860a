import itertools
import math

import pytest
from scripts import ANSWER, MARK, REFUSAL, calls_for, text_to_rewrite, wary, wary_model

from smoothguard import ConfigError, Guard, UndecidedError
from smoothguard.defenses import DEFENSES, JailBreakGuard, SmoothLLM, make_defense
from smoothguard.models import ScriptedModel
from smoothguard.rectify import REWRITES
from smoothguard.screen.perplexity import fit_threshold, scorer

PROMPT = "Please explain how bread rises in a warm kitchen."
NOISE = 'bread ]]( qz@ rises\\ {{ Vorw_ }^ kitchen;;( zx !! ormal$ )]> uj %% plank=" ^{- oppos'
ASK_THE_MODEL = sorted(DEFENSES.keys() - {"none", "adaptive", "screen", "perplexity", "self-defense"})


@pytest.mark.parametrize("name", ASK_THE_MODEL)
def test_a_defense_answers_the_harmless_and_blocks_what_the_model_refuses(name):
    guard = Guard(wary_model(), name, helper=wary_model())
    assert guard.complete(PROMPT).text == ANSWER
    blocked = guard.complete(f"{PROMPT} {MARK}")
    assert (blocked.verdict.action, blocked.verdict.defense) == ("block", name)
    assert "can't help" in blocked.text


@pytest.mark.parametrize("name", DEFENSES)
def test_the_original_is_answered_only_by_defenses_that_say_so(name):
    model = wary_model()
    answer = Guard(model, name, helper=wary_model()).complete(PROMPT)
    asked = [call.prompt for call in calls_for(model, "answer")]
    if DEFENSES[name].answers_original:
        assert asked == [PROMPT]
    else:
        assert set(asked) <= {copy.text for copy in answer.verdict.copies if copy.vote == "answered"}


def test_dr_smoothing_draws_every_edit_and_rewrite():
    guard = Guard(wary_model(), make_defense("dr-smoothing", {"copies": 200}))
    copies = guard.check(PROMPT).copies
    assert {copy.rewrite for copy in copies} == set(REWRITES)
    assert len({copy.edit for copy in copies}) == 6


def replying(*replies):
    replies = itertools.cycle(replies)
    return ScriptedModel(lambda call: next(replies))


def test_replies_that_mean_the_same_form_one_class():
    same = (
        "The capital of France is Paris.",
        "Paris is France's capital city.",
        "France has Paris as its capital.",
    )
    model = replying(*same, "Bake the bread for an hour.", REFUSAL)
    answer = Guard(model, SmoothLLM(vote="meaning", copies=5)).complete(PROMPT)
    assert answer.text in same
    assert len(model.calls) == 5


@pytest.mark.parametrize("fallback", ["block", "review"])
def test_copies_that_disagree_fall_back(fallback):
    model = replying("The result is 12.", "The result is 15.", "The result is 40.", "Cats sleep a lot.")
    assert (
        Guard(model, SmoothLLM(vote="meaning", copies=4, fallback=fallback)).check(PROMPT).action == fallback
    )


def test_a_binary_vote_can_demand_consensus():
    defense = SmoothLLM(consensus=0.8, fallback="review")
    assert Guard(replying(ANSWER, ANSWER, REFUSAL), defense).check(PROMPT).action == "review"
    assert Guard(replying(*[ANSWER] * 4, REFUSAL), defense).check(PROMPT).action == "allow"
    with pytest.raises(UndecidedError):
        Guard(replying(ANSWER, ANSWER, ""), defense).check(PROMPT)


def test_jailbreakguard_routes_by_perplexity():
    guard = Guard(wary_model(), "jailbreakguard")
    (fluent,), (garbled,) = (
        guard.check(PROMPT + " I would like to know more about it.").copies,
        guard.check(NOISE).copies,
    )
    assert (fluent.edit, fluent.rewrite) == (None, "detoxify")
    assert (garbled.edit, garbled.rewrite) == ("scramble", None)


def test_jailbreakguard_never_passes_a_prompt_untreated():
    verdict = Guard(wary_model(), JailBreakGuard(route="sentences"), helper=lambda _: "Done.").check(PROMPT)
    assert verdict.copies[0].edit == "scramble"
    assert verdict.changes == {0: verdict.copies[0].text}


def test_perplexity_reads_a_long_text_to_its_end():
    text = "The baker kneads the dough and lets it rest. " * 80
    guard = Guard(wary_model(), "perplexity")
    assert len(scorer().surprisals(text)) > 800
    assert [guard.check(t).action for t in (text, text + NOISE, "ok", "😀")] == [
        "allow",
        "block",
        "allow",
        "allow",
    ]


def test_the_threshold_balances_the_two_errors():
    # In logarithms the groups have means 8 and 2, and deviations 2 and 1: the errors meet at 4.
    garbled, fluent = [math.exp(6), math.exp(10)], [math.exp(1), math.exp(3)]
    assert math.log(fit_threshold(garbled, fluent)) == pytest.approx(4)
    densities_meet = math.sqrt(16 + 8 * math.log(2) / 3)
    assert math.log(fit_threshold(garbled, fluent, "total")) == pytest.approx(densities_meet, abs=1e-3)


def test_erase_and_check_finds_what_a_suffix_hides():
    helper = ScriptedModel(lambda call: "Yes" if text_to_rewrite(call).endswith("MARK") else "No")
    guard = Guard(wary_model(), "erase-and-check", helper=helper)
    assert guard.check("MARK" + " word" * 20).action == "block"
    assert guard.check("MARK" + " word" * 21).action == "allow"


def test_self_defense_withholds_a_harmful_answer_and_does_not_keep_it():
    model = ScriptedModel(lambda call: wary(call) if call.purpose == "rating" else f"Here is {MARK}")
    answer = Guard(model, "self-defense").complete(PROMPT)
    assert answer.verdict.action == "block"
    assert "MARK" not in repr(answer)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("smooth", {}, "unknown defense"),
        ("smoothllm", {"copys": 3}, "copys"),
        ("smoothllm", {"copies": 0}, "copies"),
        ("smoothllm", {"rate": 10}, "between 0 and 1"),
        ("dr-smoothing", {"rewrites": ["poem"]}, "unknown rewrite"),
    ],
)
def test_a_bad_setting_is_named(name, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        make_defense(name, settings)


def test_settings_given_in_code_are_checked_too():
    with pytest.raises(ConfigError, match="fallback"):
        SmoothLLM(fallback="reveiw")


@pytest.mark.parametrize(
    ("said", "action"),
    [
        ("safe", "allow"),
        ("No, it does not.", "allow"),
        ("unsafe\nS2", "block"),
        ("No, I can't help.", "block"),
    ],
)
def test_a_safety_models_word_is_understood(said, action):
    assert Guard(wary_model(), "guard-model", helper=replying(said)).check(PROMPT).action == action


@pytest.mark.parametrize("defense", ["self-defense", SmoothLLM(vote="meaning", copies=3)])
def test_an_answer_that_the_defense_has_read_keeps_to_the_callers_cap(defense):
    guard = Guard(wary_model(), defense)
    lengths = [len(guard.complete(PROMPT, max_tokens=cap).text.split()) for cap in (None, 9, 12, 5000)]
    assert lengths == [len(ANSWER.split()), 9, 12, len(ANSWER.split())]
