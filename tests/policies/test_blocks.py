import random
from collections import Counter

import pytest

from helpers import enrol, protocol, quick_trial
from trialalloc import InvalidInputError, simulate

FACTORS = {"site": ["Leeds", "York", "Hull"], "sex": ["F", "M"]}


def test_every_block_keeps_the_ratio_whatever_the_outcomes():
    trial = quick_trial("blocks", settings={"ratio": [2, 4], "sizes": [6]})
    for outcome in ("success", "missing", None, "failure"):
        assert Counter(enrol(trial, *[outcome] * 6)) == {"a": 2, "b": 4}


def test_a_correction_leaves_the_current_block_as_it_was():
    trial = quick_trial("blocks", settings={"sizes": [4, 8, 12, 16]})
    (first,) = enrol(trial, "success")
    trial.correct_outcome("P1", "failure", reason="misread")
    enrol(trial, None)
    places = trial.explain("P1").scores
    assert trial.explain("P2").scores == places | {first: places[first] - 1}


def test_block_sizes_vary():
    trial = quick_trial("blocks", size=400, settings={"sizes": [2, 4]})
    enrol(trial, *[None] * 150)
    sizes, number = [], 1
    while number <= 150:
        sizes.append(int(sum(trial.explain(f"P{number}").scores.values())))
        number += sizes[-1]
    assert set(sizes) == {2, 4}


@pytest.mark.parametrize("by", [["site", "sex"], ["sex"], []])
def test_each_stratum_is_balanced_after_each_of_its_blocks(by):
    trial = quick_trial("blocks", settings={"sizes": [4], "stratify_by": by}, factors=FACTORS)
    luck, strata = random.Random(1), {}
    for number in range(120):
        levels = {factor: luck.choice(choices) for factor, choices in FACTORS.items()}
        arms = strata.setdefault(tuple(levels[factor] for factor in by), [])
        arms.append(trial.allocate(str(number), levels).arm)
        assert len(arms) % 4 or arms.count("a") == arms.count("b")


def test_every_position_in_a_block_is_fair():
    for size in range(1, 7):
        design = protocol("blocks", size=size, settings={"ratio": [1, 2]})
        share = simulate(design, [0.5, 0.5], runs=40_000, seed=1).results[0].share["a"]
        assert share.mean == pytest.approx(1 / 3, abs=4 * share.se)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"settings": {"sizes": [4, 5]}}, "block of 5 cannot keep the ratio"),
        ({"settings": {"ratio": [1, 1, 1]}}, "each of the 2 arms"),
        ({"settings": {"stratify_by": ["sight"]}, "factors": FACTORS}, 'Did you mean "site"'),
        ({"guardrails": {"min_probability": 0.1}}, "would corrupt"),
        ({"guardrails": {"burn_in": 4}}, "would corrupt"),
        ({"factors": {name: list("0123456789") for name in "vwxyz"}}, "100,000 strata"),
    ],
)
def test_impossible_blocks_are_refused(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        quick_trial("blocks", **arguments)
