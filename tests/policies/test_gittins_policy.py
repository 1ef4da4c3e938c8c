import random

import pytest

import naive
from helpers import advice_after, enrol, next_chances, protocol, quick_trial
from trialalloc import index


@pytest.mark.parametrize("seed", range(12))
def test_the_arm_with_the_highest_naive_index_is_chosen(seed):
    luck = random.Random(seed)
    priors = {arm: {"alpha": luck.uniform(0.2, 4), "beta": luck.uniform(0.2, 4)} for arm in "abc"}
    history = [luck.choice("abc") + luck.choice("+-") for _ in range(luck.randrange(60))]
    truth = {
        arm: naive.gittins(
            naive.beta_means(**prior), 0.9, history.count(arm + "+"), history.count(arm + "-")
        )
        for arm, prior in priors.items()
    }
    design = protocol(arms="abc", settings={"discount": 0.9}, prior={"arms": priors})
    assert advice_after(design, " ".join(history))[max(truth, key=truth.get)] == 1


def test_webers_example_prefers_the_arm_with_the_lower_mean():
    history = "a+ " * 2 + "a- " * 3 + "b+ " * 6 + "b- " * 7
    assert advice_after(protocol(settings={"discount": 0.9}), history) == {"a": 1, "b": 0}


def test_arms_in_the_same_state_tie():
    assert advice_after(protocol(arms="abc"), "a+ c+ b-") == {"a": 0.5, "b": 0, "c": 0.5}


def test_equal_posteriors_from_different_priors_tie():
    design = protocol(prior={"arms": {"b": {"alpha": 2, "beta": 1}}})
    assert advice_after(design, "a+") == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize(("nudge", "chance"), [(1e-7, 1), (-1e-7, 0), (1e-9, 0.5)])
def test_indices_are_ordered_down_to_a_billionth(nudge, chance):
    design = protocol(prior={"arms": {"b": {"alpha": 1 + nudge, "beta": 1}}})
    assert advice_after(design, "")["b"] == chance
    assert next_chances(quick_trial(prior=design.to_dict()["prior"]))["b"] == chance


def test_a_discount_of_zero_goes_by_the_posterior_mean():
    design = protocol(arms="abc", settings={"discount": 0})
    assert advice_after(design, "a+ a- c-") == {"a": 0.5, "b": 0.5, "c": 0}


def test_scores_are_the_indices():
    trial = quick_trial()
    (arm, _) = enrol(trial, "failure", None)
    expected = index.gittins(0, 1, discount=0.99).value
    assert trial.explain("P2").scores[arm] == pytest.approx(expected, abs=1e-6)
