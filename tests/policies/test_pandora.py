import random

import pytest
from scipy import stats

import naive
from helpers import advice_after, enrol, next_chances, protocol, quick_trial
from trialalloc import EnrolmentClosedError, InvalidInputError, WaitError, simulate

FALLING = {"arms": {"a": {"alpha": 3, "beta": 1}, "b": {"alpha": 2, "beta": 1}}}


def screening(**settings):
    """Boxes that are opened in the order a, b, c."""
    settings = {"cohort": 2, "cost": 0.01, **settings}
    return quick_trial("pandora", "abc", settings=settings, prior=FALLING)


@pytest.mark.parametrize("seed", range(10))
def test_the_rule_is_worth_as_much_as_the_best_of_all_searches(seed):
    luck = random.Random(seed)
    cohort, cost = luck.choice([1, 2, 3]), luck.choice([0.002, 0.02, 0.08])
    priors = {arm: (luck.uniform(0.5, 3), luck.uniform(0.5, 3)) for arm in "abc"}
    known = {"care": luck.uniform(0.2, 0.7)} if seed % 2 else {}
    boxes = {
        arm: [
            ((a + s) / (a + b + cohort), stats.betabinom.pmf(s, cohort, a, b))
            for s in range(cohort + 1)
        ]
        for arm, (a, b) in priors.items()
    }
    design = protocol(
        "pandora",
        [*priors, *known],
        settings={"cohort": cohort, "cost": cost, "known_rates": known},
        prior={"arms": {arm: {"alpha": a, "beta": b} for arm, (a, b) in priors.items()}},
    )

    def worth(history, found):
        chances = advice_after(design, history)
        arm = max(chances, key=chances.get)
        if arm in found:
            return found[arm]
        return -cost + sum(
            p * worth(history + f" {arm}+" * s + f" {arm}-" * (cohort - s), found | {arm: prize})
            for s, (prize, p) in enumerate(boxes[arm])
        )

    best = naive.best_search(list(boxes.values()), [cost] * 3, *known.values())
    assert worth("", known) == pytest.approx(best, abs=1e-10)


def test_it_waits_for_a_cohort_without_using_a_number():
    trial = screening()
    assert enrol(trial, "failure", None) == ["a", "a"]
    with pytest.raises(WaitError, match=r"\(1 pending\)"):
        trial.allocate("P3")
    trial.record_outcome("P2", "failure")
    allocation = trial.allocate("P3")
    assert (allocation.arm, allocation.number) == ("b", 3)


def test_a_missing_outcome_ends_the_wait_and_is_left_out_of_the_prize():
    trial = screening()
    enrol(trial, "failure", "missing", None)
    assert trial.explain("P3").scores["a"] == pytest.approx(3 / 5)


def test_the_winner_keeps_everyone_else_whatever_happens_to_them():
    trial = screening()
    assert set(enrol(trial, "success", "success", None, *["failure"] * 10)) == {"a"}


def test_a_correction_in_a_cohort_can_reopen_the_search():
    trial = screening()
    assert enrol(trial, "success", "success", None) == ["a"] * 3
    trial.correct_outcome("P1", "failure", reason="misread")
    assert enrol(trial, None) == ["b"]
    assert trial.verify().ok


def test_selection_can_end_enrolment_for_good():
    trial = screening(after_selection="end-enrolment")
    enrol(trial, "success", "success")
    for _ in range(2):
        with pytest.raises(EnrolmentClosedError, match="has ended"):
            trial.allocate("P3")
        assert trial.status().selected == "a"
        trial.correct_outcome("P1", "failure", reason="misread")
    assert [event.kind for event in trial.log()].count("stopped") == 1
    assert (trial.status().selected, trial.status().allocated) == ("a", 2)
    assert trial.verify().ok


def test_a_good_enough_standard_of_care_leaves_the_boxes_shut():
    assert enrol(screening(known_rates={"c": 0.95}), "failure", None, None) == ["c"] * 3


def test_a_poor_standard_of_care_gets_no_cohort():
    trial = screening(known_rates={"c": 0.1})
    assert enrol(trial, *["failure"] * 6) == list("aabbaa")


def test_like_boxes_are_equally_likely_to_go_first():
    assert next_chances(quick_trial("pandora", "abcd")) == dict.fromkeys("abcd", 0.25)


@pytest.mark.parametrize(("size", "cohort"), [(60, 20), (148, 37), (10_000, 2_500)])
def test_the_default_cohort_grows_with_the_trial(size, cohort):
    design = protocol("pandora", size=size, settings={"after_selection": "end-enrolment"})
    result = simulate(design, [0.3, 0.3], runs=50, seed=1).results[0]
    assert result.enrolled.mean == 2 * cohort


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"guardrails": {"min_probability": 0.1}}, "would corrupt"),
        ({"settings": {"cohort": 500}}, "does not fit"),
        ({"settings": {"known_rates": {"z": 0.3}}}, '"z" is not an arm'),
        ({"settings": {"known_rates": {"a": 0.3, "b": 0.3}}}, "nothing to screen"),
    ],
)
def test_impossible_screening_is_refused(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        quick_trial("pandora", **arguments)
