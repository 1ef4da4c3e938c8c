import pytest

from helpers import advice_after, enrol, next_chances, protocol, quick_trial
from trialalloc import InvalidInputError


def favoured(design, history):
    chances = advice_after(design, history)
    arms = "".join(arm for arm, chance in chances.items() if chance)
    assert set(chances.values()) <= {0, 1 / len(arms)}
    return arms


@pytest.mark.parametrize(
    ("history", "arms"),
    [("", "abc"), ("a-", "bc"), ("a+ a+ a- b+", "b"), ("a+ a- b- c+ c-", "ac"), ("a? a?", "abc")],
)
def test_least_failures_goes_by_failures_then_successes(history, arms):
    assert favoured(protocol("least-failures", "abc"), history) == arms


@pytest.mark.parametrize(
    ("history", "arms"),
    [("", "abc"), ("b+", "b"), ("b-", "c"), ("c-", "a"), ("a?", "abc"), ("a- b?", "b")],
)
def test_play_the_winner_stays_or_moves_on_in_a_cycle(history, arms):
    assert favoured(protocol("play-the-winner", "abc"), history) == arms


def test_play_the_winner_follows_the_outcome_recorded_last():
    trial = quick_trial("play-the-winner", guardrails={"burn_in": 2, "min_probability": 0})
    first, _ = enrol(trial, None, "success")
    trial.record_outcome("P1", "success")
    assert enrol(trial, None, None) == [first, first]


def test_a_correction_keeps_its_outcomes_place_in_the_order():
    trial = quick_trial("play-the-winner")
    _, second = enrol(trial, "failure", "success")
    trial.correct_outcome("P1", "success", reason="misread")
    assert enrol(trial, None) == [second]


@pytest.mark.parametrize(
    ("history", "arms"),
    [
        ("a+ a+ a-", "b"),
        ("a+ a+ a- b-", "a"),
        ("a+ a+ a- b- a- a- a- a- b+ b+", "a"),
        ("a+ a- b+ b-", "ab"),
    ],
)
def test_zelens_switch_keeps_the_best_arm_of_the_first_stage(history, arms):
    assert favoured(protocol("play-the-winner", settings={"switch_after": 4}), history) == arms


@pytest.mark.parametrize(("spacing", "starts"), [(1, [0, 3, 12, 27]), (2, [0, 6, 24])])
def test_robbins_forces_rounds_at_square_numbers(spacing, starts):
    trial = quick_trial("robbins", "abc", settings={"spacing": spacing})
    for number in range(32):
        arm = trial.allocate(str(number)).arm
        trial.record_outcome(str(number), "success" if arm == "b" else "failure")
        forced = [number - start for start in starts if 0 <= number - start < 3]
        assert arm == ("abc"[forced[0]] if forced else "b")


def test_robbins_shares_ties_and_counts_no_outcomes_as_no_successes():
    assert favoured(protocol("robbins", "abc"), "a+ b+ c? a- b- c?") == "ab"
    assert favoured(protocol("robbins", "abc"), "a- b- c? a- b- c?") == "abc"


def test_equal_keeps_an_uneven_ratio():
    design = protocol("equal", "abc", settings={"ratio": [1, 2, 1]})
    assert advice_after(design, "a+ b-") == {"a": 0.25, "b": 0.5, "c": 0.25}


@pytest.mark.parametrize("policy", ["equal", "minimisation"])
@pytest.mark.parametrize("guardrails", [{"min_probability": 0.1}, {"burn_in": 6}])
def test_a_guardrail_that_would_distort_a_ratio_is_refused(policy, guardrails):
    with pytest.raises(InvalidInputError, match="distort"):
        quick_trial(policy, settings={"ratio": [1, 2]}, guardrails=guardrails)


ADAPTIVE = ["gittins", "least-failures", "play-the-winner", "robbins"]


def after_four(policy):
    """Four participants, two an arm and all pending, which also ends Robbins's first rounds."""
    trial = quick_trial(policy, guardrails={"burn_in": 4, "min_probability": 0})
    return trial, enrol(trial, None, None, None, None)[0]


@pytest.mark.parametrize("policy", ADAPTIVE)
def test_pending_and_missing_outcomes_are_not_failures(policy):
    trial, _ = after_four(policy)
    trial.record_outcome("P1", "missing")
    assert next_chances(trial) == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize("policy", ADAPTIVE)
def test_a_correction_steers_later_decisions_only(policy):
    trial, arm = after_four(policy)
    trial.record_outcome("P1", "success")
    assert next_chances(trial)[arm] == 1
    trial.correct_outcome("P1", "pending", reason="wrong person")
    assert next_chances(trial)[arm] == 0.5
    assert trial.explain("P5").probabilities[arm] == 1
    assert trial.verify().ok
