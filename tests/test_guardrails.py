from collections import Counter

import numpy as np
import pytest

from helpers import advice_after, enrol, protocol, quick_trial
from trialalloc import InvalidInputError
from trialalloc.decision.step import draw


def test_a_floor_is_a_mixture():
    design = protocol(arms="abc", guardrails={"min_probability": 0.1})
    assert advice_after(design, "a+") == pytest.approx({"a": 0.8, "b": 0.1, "c": 0.1})
    assert advice_after(design, "a-") == pytest.approx({"a": 0.1, "b": 0.45, "c": 0.45})


@pytest.mark.parametrize(("burn_in", "sizes"), [(9, [3, 3, 3]), (11, [3, 4, 4]), (2, [1, 1])])
def test_the_burn_in_is_balanced_whatever_the_outcomes(burn_in, sizes):
    trial = quick_trial(arms="abc", guardrails={"burn_in": burn_in, "min_probability": 0.1})
    assert sorted(Counter(enrol(trial, *["success"] * burn_in)).values()) == sizes


def test_the_burn_in_is_one_block_and_then_the_policy_takes_over():
    design = protocol(guardrails={"burn_in": 6})
    assert advice_after(design, "a+") == {"a": 0.4, "b": 0.6}
    assert advice_after(design, "a+ a+ a+ b- b- b-") == {"a": 1, "b": 0}


def test_a_live_trial_of_a_predictable_policy_must_state_its_floor():
    with pytest.raises(InvalidInputError, match="must state min_probability"):
        quick_trial("play-the-winner", guardrails={})
    assert quick_trial("equal", guardrails={}).status().allocated == 0


def test_a_blinded_trial_is_refused_rather_than_run_in_the_open():
    with pytest.raises(InvalidInputError, match="blinded"):
        quick_trial("equal", blinded=True)


@pytest.mark.parametrize(
    ("probabilities", "uniform", "arm"),
    [
        ([0, 0.5, 0, 0.5], 0, 1),
        ([0, 0.5, 0, 0.5], 0.5 - 2**-53, 1),
        ([0, 0.5, 0, 0.5], 0.5, 3),
        ([0.1] * 10 + [0], 1 - 2**-53, 9),
    ],
)
def test_the_draw_never_selects_an_arm_with_no_chance(probabilities, uniform, arm):
    assert draw(np.array(probabilities, float), uniform) == arm
