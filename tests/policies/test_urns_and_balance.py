import math
import random

import numpy as np
import pytest

from helpers import advice_after, enrol, final_counts, next_chances, protocol, quick_trial, shadowed
from trialalloc import EnrolmentClosedError, WaitError, simulate

FACTORS = {"site": ["x", "y", "z"], "sex": ["f", "m"]}


def test_the_michigan_ecmo_sequence_had_probability_one_in_26():
    history = [("a", "success"), ("b", "failure"), *[("a", "success")] * 10]
    steps = shadowed(protocol("randomised-play-the-winner"), history)
    chances = [step[arm] for step, (arm, _) in zip(steps, history, strict=True)]
    assert math.prod(chances) == pytest.approx(1 / 26)


def test_a_failures_balls_are_split_among_the_other_arms():
    design = protocol("randomised-play-the-winner", "abc", settings={"added": 2})
    assert advice_after(design, "a- b+ c?") == pytest.approx({"a": 1 / 7, "b": 4 / 7, "c": 2 / 7})


def test_drop_the_loser_matches_a_real_urn():
    luck, rates, sizes = random.Random(1), [0.2, 0.5, 0.8], []
    for _ in range(20_000):
        urn, given = [0, 1, 2, "immigration"], [0, 0, 0]
        while sum(given) < 10:
            if (ball := luck.choice(urn)) == "immigration":
                urn += [0, 1, 2]
                continue
            given[ball] += 1
            if luck.random() >= rates[ball]:
                urn.remove(ball)
        sizes.append(given)
    counts = final_counts(protocol("drop-the-loser", "abc", 10), rates, 200_000)
    assert counts.mean(axis=0) == pytest.approx(np.mean(sizes, axis=0), abs=0.05)
    assert counts.std(axis=0) == pytest.approx(np.std(sizes, axis=0), abs=0.04)


@pytest.mark.parametrize(
    ("outcome", "lost"), [(None, 1), ("failure", 1), ("success", 0), ("missing", 0)]
)
def test_a_ball_is_out_while_pending_and_stays_out_only_after_a_failure(outcome, lost):
    trial = quick_trial("drop-the-loser")
    arm, _ = enrol(trial, outcome, None)
    balls = trial.explain("P2").scores
    assert max(balls.values()) - balls[arm] == lost


@pytest.mark.parametrize("policy", ["dbcd", "erade"])
@pytest.mark.parametrize(
    ("target", "weights"),
    [("rsihr", [0.2**0.5, 0.6**0.5]), ("neyman", [0.4, 0.24**0.5]), ("urn", [1.25, 2.5])],
)
def test_shares_converge_to_their_targets(policy, target, weights):
    counts = final_counts(
        protocol(policy, size=20_000, settings={"target": target}), [0.2, 0.6], 20
    )
    assert counts[:, 0].mean() / 20_000 == pytest.approx(weights[0] / sum(weights), abs=0.004)


def test_dbcd_and_erade_by_hand():
    history, share = "a+ a+ a- b-", np.array([3 / 4, 1 / 4])
    target = np.sqrt([2.5 / 4, 0.5 / 2])
    target /= target.sum()
    weights = target * (target / share) ** 2
    assert advice_after(protocol("dbcd"), history)["a"] == pytest.approx(weights[0] / weights.sum())
    assert advice_after(protocol("erade"), history)["a"] == pytest.approx(0.5 * target[0])
    assert advice_after(protocol("erade"), "a+ b+")["a"] == 0.5


def test_each_round_has_every_arm_once_whatever_is_pending():
    trial = quick_trial("vector-at-a-time", "abc")
    for outcome in ("success", None, "missing"):
        assert sorted(enrol(trial, *[outcome] * 3)) == list("abc")


def test_inverse_sampling_finishes_the_round_and_hears_its_outcomes():
    trial = quick_trial("vector-at-a-time", settings={"stop_at": 1})
    winner, _ = enrol(trial, "success", None)
    with pytest.raises(WaitError):
        trial.allocate("P3")
    trial.record_outcome("P2", "failure")
    with pytest.raises(EnrolmentClosedError, match="has ended"):
        trial.allocate("P3")
    assert trial.status().selected == winner
    assert trial.verify().complete


def test_inverse_sampling_selects_with_the_probability_found_by_hand():
    design = protocol("vector-at-a-time", settings={"stop_at": 1})
    result = simulate(design, [0.3, 0.5], runs=40_000, seed=1).results[0]
    chosen = result.selected["b"]
    assert chosen.mean == pytest.approx((0.35 + 0.15 / 2) / 0.65, abs=4 * chosen.se)
    assert result.enrolled.mean == pytest.approx(2 / 0.65, abs=4 * result.enrolled.se)


@pytest.mark.parametrize(("name", "measure"), [("squared", np.var), ("range", np.ptp)])
def test_minimisation_follows_pocock_and_simons_definition(name, measure):
    settings = {
        "imbalance": name,
        "weights": {"site": 0.3},
        "overall_weight": 0.1,
        "probability": 0.7,
    }
    trial, luck, people = (
        quick_trial("minimisation", "abc", settings=settings, factors=FACTORS),
        random.Random(1),
        [],
    )
    for number in map(str, range(60)):
        levels = {factor: luck.choice(choices) for factor, choices in FACTORS.items()}
        groups = [
            [arm for arm, own in people if own.get(f) == levels.get(f)] for f in [*FACTORS, ""]
        ]
        imbalance = {
            arm: round(
                np.dot(
                    [0.3, 1, 0.1], [measure([[*g, arm].count(k) for k in "abc"]) for g in groups]
                ),
                9,
            )
            for arm in "abc"
        }
        least = [arm for arm in "abc" if imbalance[arm] == min(imbalance.values())]
        expected = {arm: np.mean([0.7 if arm == pick else 0.15 for pick in least]) for arm in "abc"}
        people.append((trial.allocate(number, levels).arm, levels))
        assert trial.explain(number).probabilities == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 90])
def test_minimisation_keeps_an_uneven_ratio_at_every_position(size):
    design = protocol("minimisation", size=size, settings={"ratio": [1, 2]}, factors=FACTORS)
    on_first = final_counts(design, [0.5, 0.5], 30_000)[:, 0]
    assert on_first.mean() == pytest.approx(size / 3, abs=4 * on_first.std() / 30_000**0.5)
    assert on_first.std() < 1


def test_minimisation_without_factors_is_efrons_coin():
    trial = quick_trial("minimisation", settings={"probability": 2 / 3})
    (arm,) = enrol(trial, None)
    assert next_chances(trial)[arm] == pytest.approx(1 / 3)
