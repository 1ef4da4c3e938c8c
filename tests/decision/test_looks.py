import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from helpers import enrol, protocol, quick_trial, run_untidily, shadowed
from trialalloc import (
    ConflictError,
    EnrolmentClosedError,
    InvalidInputError,
    Trial,
    WaitError,
    analyse,
    calibrate,
    simulate,
)
from trialalloc.notices.wording import notices_of
from trialalloc.statistics.margins import chance_within

AT_ONCE = {"takes_effect": "at-once"}


def feed(trial, good, participants):
    """Successes on the `good` arms only. Returns the history, as far as enrolment lasts."""
    history = []
    for _ in range(participants):
        try:
            got = trial.allocate(f"P{trial.status().allocated + 1}")
        except EnrolmentClosedError:
            break
        history.append((got.arm, "success" if got.arm in good else "failure"))
        trial.record_outcome(got.participant, history[-1][1])
    return history


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize(("low", "high"), [(-math.inf, 0), (-math.inf, -0.1), (-0.05, 0.05)])
def test_posterior_probabilities_match_quadrature(seed, low, high):
    luck, is_gaussian = np.random.default_rng(seed), seed % 4 == 0
    sizes = 10 ** luck.uniform(0, 1 + seed % 3, 3)
    parameters = (
        np.column_stack([luck.normal(0, 0.2, 3), sizes**-0.5])
        if is_gaussian
        else 1 + np.outer(sizes, [0.4, 0.6])
    )
    arm, *others = [(stats.norm if is_gaussian else stats.beta)(*row) for row in parameters]
    x = np.linspace(*arm.ppf([1e-10, 1 - 1e-10]), 20_001)
    truth = integrate.simpson(
        arm.pdf(x) * np.prod([o.cdf(x + high) - o.cdf(x + low) for o in others], axis=0), x=x
    )
    parameters = np.column_stack([parameters, np.zeros(3)])
    found = chance_within(parameters, not is_gaussian, 0, np.ones(3, bool), float(low), float(high))
    assert found == pytest.approx(truth, abs=1e-6 if is_gaussian or high == 0 else 1e-3)


@pytest.mark.slow
def test_the_adaptr_design_is_reproduced():
    stopping = {"every": 50, "superiority": 0.99, "inferiority": 0.01}
    design = protocol("thompson", "abc", 300, guardrails={"update_every": 50}, stopping=stopping)
    result = simulate(design, [0.3, 0.3, 0.5], runs=4_000, seed=1).results[0]
    published = [(0.400, 0.011), (252.7, 1.7), (0.007, 0.002)]
    found = result.stopped["superiority"], result.enrolled, result.false_superiority
    for estimate, (mean, se) in zip(found, published, strict=True):
        assert estimate.mean == pytest.approx(mean, abs=4 * math.hypot(se, estimate.se))


@pytest.mark.parametrize(
    ("rules", "good", "ending", "selected"),
    [
        ({"superiority": 0.95}, "b", "superiority", "b"),
        ({"inferiority": 0.05}, "c", "superiority", "c"),
        ({"equivalence": 0.8, "equivalence_margin": 0.3}, "", "equivalence", None),
        ({"futility": 0.9, "futility_margin": 0.3}, "bc", "futility", None),
        ({"against": "control", "superiority": 0.95}, "c", "superiority", "c"),
        ({"against": "control", "inferiority": 0.05}, "a", "inferiority", None),
        ({"against": "control", "futility": 0.9, "futility_margin": 0.3}, "", "futility", None),
        (
            {"against": "control", "equivalence": 0.8, "equivalence_margin": 0.3},
            "abc",
            "equivalence",
            None,
        ),
    ],
)
def test_each_rule_ends_a_live_trial_as_it_ends_a_simulated_one(rules, good, ending, selected):
    trial = quick_trial(
        "vector-at-a-time", "abc", control="a", stopping={"every": 6, **rules, **AT_ONCE}
    )
    feed(trial, good, 100)
    status = trial.status()
    assert (status.ending, status.selected, trial.verify().complete, trial.verify().ok) == (
        ending,
        selected,
        True,
        True,
    )
    result = simulate(trial.protocol, [float(arm in good) for arm in "abc"], runs=3).results[0]
    assert (result.enrolled.mean, result.stopped[ending].mean) == (status.allocated, 1)


@pytest.mark.parametrize(
    ("policy", "guardrails"), [("thompson", {"update_every": 7}), ("equal", {})]
)
def test_a_dropped_arm_gets_nobody_even_within_a_batch(policy, guardrails):
    stopping = {"looks": [30], "inferiority": 0.1, **AT_ONCE}
    guardrails = {"burn_in": 27, **guardrails}
    trial = quick_trial(policy, "abc", guardrails=guardrails, stopping=stopping)
    history = feed(trial, "bc", 45)
    assert trial.status().dropped == ["a"]
    assert "a" not in {arm for arm, _ in history[30:]}
    assert "not available to this participant: a" in " ".join(trial.explain("P31").sentences)
    for number, step in enumerate(shadowed(trial.protocol, history), 1):
        assert step == pytest.approx(trial.explain(f"P{number}").probabilities)


def test_blocks_stay_balanced_after_an_arm_is_dropped():
    stopping = {"looks": [13], "inferiority": 0.1, **AT_ONCE}
    trial = quick_trial("blocks", "abc", settings={"sizes": [6]}, stopping=stopping)
    arms = [arm for arm, _ in feed(trial, "bc", 120)]
    assert max(abs(arms[:n].count("b") - arms[:n].count("c")) for n in range(120)) <= 2


def test_advice_waits_for_a_recorded_decision(url):
    trial = Trial.create(
        url, protocol("vector-at-a-time", stopping={"every": 8, "superiority": 0.95})
    )
    with pytest.raises(ConflictError, match="No advice"):
        trial.decide(True, reason="too soon")
    assert len(feed(trial, "b", 10)) == 10
    assert trial.status().advice == {"drop": [], "ending": "superiority", "arm": "b"}
    trial.decide(False, reason="too few for safety")
    feed(trial, "b", 6)
    assert trial.status().look_due
    assert (trial.look().data["outcomes"], trial.look()) == (16, None)
    trial.decide(True, reason="convincing")
    with pytest.raises(EnrolmentClosedError, match="ended, under the protocol's rules"):
        enrol(trial, None)
    assert (trial.status().ending, trial.status().selected) == ("superiority", "b")
    assert Trial.open(url).verify().ok


def advised_to_drop(**rules):
    """Everyone on c has failed, and everyone else has succeeded."""
    trial = quick_trial("blocks", "abc", control="a", stopping={"looks": [24]} | rules)
    feed(trial, "ab", 24)
    return trial


def test_allocation_is_held_while_advice_that_the_verdict_rests_on_is_undecided():
    trial = advised_to_drop(superiority=0.99, inferiority=0.01)
    for _ in range(2):
        with pytest.raises(WaitError, match="on hold until a decision"):
            enrol(trial, None)
    assert (trial.status().allocated, trial.status().advice["drop"]) == (24, ["c"])
    assert trial.allocate("P24").repeated
    assert trial.pooled().status().is_held
    (look,) = trial.pooled().search_log(kind="look")
    assert "on hold" in next(notices_of(trial.pooled(), look)).text
    trial.decide(True, reason="as advised")
    assert not trial.status().is_held
    assert "c" not in enrol(trial, *["success"] * 6)
    assert analyse(trial, runs=10).verdict.method == "stopping-rule"
    assert trial.verify().verified


def test_allocation_goes_on_if_the_verdict_does_not_rest_on_the_advice():
    trial = advised_to_drop(against="control", inferiority=0.01)
    enrol(trial, None)
    assert trial.status().advice["drop"] == ["c"]


def test_advice_that_the_outcomes_have_overtaken_cannot_be_accepted():
    trial = quick_trial("vector-at-a-time", stopping={"every": 8, "superiority": 0.95})
    history = feed(trial, "b", 16)
    with pytest.raises(ConflictError, match="look first"):
        trial.decide(True, reason="on the first look")
    trial.look()
    for number, (arm, _) in enumerate(history, 1):
        trial.correct_outcome(
            f"P{number}", "success" if arm == "a" else "failure", reason="coded backwards"
        )
    with pytest.raises(ConflictError, match="look first"):
        trial.decide(True, reason="on the second look")
    assert trial.look().data["arm"] == "a"
    assert trial.verify().ok


@pytest.mark.parametrize("outcome", [{}, {"type": "normal", "better": "lower"}])
def test_an_untidy_trial_with_looks_verifies(outcome):
    stopping = {"every": 7, "inferiority": 0.2, "futility": 0.99, "futility_margin": 0.1}
    trial = quick_trial("thompson", "abc", outcome=outcome, stopping=stopping)
    run_untidily(trial, 50, seed=1)
    assert sum(event.kind == "look" for event in trial.log()) >= 5
    assert (trial.verify().ok, trial.verify().complete) == (True, True)


def test_looks_and_decisions_by_command(cli):
    Path("p.toml").write_text(
        cli("new", "--policy", "equal") + "[stopping]\nlooks = [1]\nsuperiority = 0.6"
    )
    cli("init", "p.toml")
    assert "No look is due" in cli("look")
    arm = json.loads(cli("allocate", "P1", "--json"))["arm"]
    cli("outcome", "P1", "success")
    assert "A look is due" in cli("status")
    assert f"{arm} 0.6667" in " ".join(cli("look").split())
    assert "Awaiting a decision" in cli("status")
    cli("decide", "accept", "--reason", "minutes of 3 May")
    assert f"select {arm}: minutes" in cli("log")
    assert "Enrolment has ended" in cli("allocate", "P2", status=1)


@pytest.mark.parametrize(
    ("stopping", "cause"),
    [
        ({"superiority": 0.9}, "either looks, or every"),
        ({"every": 5}, "Give superiority"),
        ({"every": 5, "futility": 0.9}, "go together"),
        ({"every": 5, "futility": 0.9, "futility_margin": 10}, "ten points"),
        ({"looks": [201], "superiority": 0.9}, "more outcomes than"),
        ({"every": 5, "superiority": 0.9, "against": "control"}, "name its control"),
    ],
)
def test_incomplete_rules_are_refused(stopping, cause):
    with pytest.raises(InvalidInputError, match=cause):
        protocol(stopping=stopping)


@pytest.mark.parametrize("exact", [False, True])
def test_a_calibrated_test_holds_its_level_by_enumeration_and_is_not_needlessly_strict(exact):
    found = calibrate(
        protocol("thompson", size=40, analysis={"alpha": 0.05}),
        test="ordinary",
        null=[0.3, 0.7],
        exact=exact,
        seed=1,
    )
    results = simulate(found.protocol, [[0.3] * 2, [0.7] * 2], exact=True, baseline=False).results
    assert found.holds
    assert found.critical_value > 1.7
    assert 0.04 < max(result.rejection.mean for result in results) <= 0.05


def test_a_superiority_threshold_is_calibrated():
    design = protocol(
        "equal",
        size=60,
        stopping={"every": 20, "superiority": 0.9, "inferiority": 0.1},
        analysis={"alpha": 0.05},
    )
    found = calibrate(design, null=[0.5], runs=3_000, seed=1)
    error = simulate(found.protocol, [0.5, 0.5], runs=10_000, seed=9).results[0].false_superiority
    assert found.superiority > 0.97
    assert 0.025 < error.mean < 0.055


@pytest.mark.slow
def test_the_size_for_a_power_is_the_textbooks_or_else_there_is_none(cli):
    Path("p.toml").write_text(cli("new", "--policy", "equal"))
    command = "calibrate p.toml --null 0.4 --rates 0.3,0.5 --power 0.8 --seed 1 --runs 10000"
    assert 178 <= json.loads(cli(*command.split(), "--json"))["size"] <= 200  # 186 by formula
    assert "holds. The power is 0." in " ".join(cli(*command.split()).split())
    assert "Nothing within the limits" in cli(*command.split(), "--max-size", 100)
