"""The slips that authors make in `decide_many` are refused, or do no harm."""

from typing import NamedTuple

import numpy as np
import pytest

from helpers import protocol, quick_trial
from trialalloc import PolicyError, simulate
from trialalloc.policy import (
    BRACKET_CACHE_SIZE,
    STOP,
    Policy,
    Prepared,
    index_table,
    share_highest,
    share_highest_index,
    share_in_proportion,
)


class Weights(NamedTuple):
    each: np.ndarray


@pytest.fixture
def use(monkeypatch):
    def use_policy(decide_many, prepare=None):
        keys = {"name": "equal", "summary": "", "revision": 1, "counts_only": True}
        policy = Policy(decide_many=decide_many, prepare=prepare, deterministic=False, **keys)
        monkeypatch.setattr("trialalloc.decision.registry._policies_of", lambda _: [policy])

    return use_policy


def forgetful(view, constants, advice):
    advice.probabilities[:, view.number == 1] = 0.5


def returning(view, constants, advice):
    advice.probabilities[:] = 0.5
    return STOP if view.number[0] > 1 else None


def undefined(view, constants, advice):
    share_highest(view, advice, np.where(view.allocated > 0, np.nan, 1.0))


def negative(view, constants, advice):
    share_in_proportion(view, advice, -view.allocated)


def writing(view, constants, advice):
    if view.number[0] > 1:
        constants.each[0] += 1
    share_in_proportion(view, advice, constants.each)


@pytest.mark.parametrize(
    ("decide_many", "refusal"),
    [
        (forgetful, "not a probability distribution"),
        (returning, "advice.signals"),
        (undefined, "scores were.*nan"),
        (negative, "scores were.*-1"),
        (writing, "read-only"),
    ],
)
def test_a_slip_allocates_nobody(use, decide_many, refusal):
    use(decide_many, lambda *_: Prepared(Weights(np.ones((2, 1)))))
    trial = quick_trial("equal")
    trial.allocate("P1")
    with pytest.raises(PolicyError, match=refusal):
        trial.allocate("P2")
    assert trial.status().allocated == 1
    with pytest.raises(PolicyError, match=refusal):
        simulate(protocol("equal"), [0.3, 0.5], runs=5)


def test_a_signal_for_a_run_in_its_burn_in_is_forgotten(use):
    def stop_if_an_arm_is_empty(view, constants, advice):
        advice.probabilities[:] = 0.5
        advice.signals[view.observed.min(axis=0) == 0] = STOP

    use(stop_if_an_arm_is_empty)
    guardrails = {"burn_in": 4, "adapt_within": ["site"]}
    design = protocol("equal", size=60, factors={"site": [1, 2, 3]}, guardrails=guardrails)
    assert simulate(design, [0.3, 0.5], runs=200, seed=1).results[0].enrolled.mean == 60


def test_a_table_of_indices_needs_a_prior_for_each_arm(use):
    def prepare(settings, design):
        return Prepared(index_table(design.priors[:1], 10, 0.9), scratch=BRACKET_CACHE_SIZE)

    use(share_highest_index, prepare)
    with pytest.raises(PolicyError, match="a prior for each arm"):
        simulate(protocol("equal"), [0.3, 0.5], runs=5)
