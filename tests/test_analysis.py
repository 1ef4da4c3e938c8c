import contextlib
import itertools
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from helpers import enrol, protocol, quick_trial
from model import Model
from trialalloc import BlindedError, InvalidInputError, Trial, TrialallocError, analyse, simulate
from trialalloc.analysis.ledgers import from_history
from trialalloc.simulation import rerandomisation
from trialalloc.simulation.worlds import SHADOW

URN, WHY = "randomised-play-the-winner", {"reason": "because"}
KEYS = {"arm": "arm", "outcome": "good", "success": 1, "failure": 0}
# Bartlett and others, Pediatrics 1985.
ECMO = {"arm": ["b", "a", *"b" * 10], "good": [1, 0, *[1] * 10]}


@pytest.mark.parametrize(
    ("statistic", "test", "p_value"),
    [
        ("successes", "re-randomisation", 2 / 39),
        ("successes", "re-randomisation-conditional", 66 / 107),
        ("successes", "exact-conditional", 86021 / 312401),
        ("successes", "fisher", 1 / 12),
        ("difference", "re-randomisation", 1 / 26),
    ],
)
def test_the_michigan_ecmo_trial_gives_the_enumerated_values(statistic, test, p_value):
    found = analyse(ECMO, protocol(URN, size=12, analysis={"statistic": statistic}), **KEYS)
    assert found.tests[test].p_value == pytest.approx(p_value, abs=1e-12)
    assert found.estimates["posterior"].better["b"] == pytest.approx(90 / 91, abs=1e-7)
    assert (found.headline, found.tests["fisher"].valid) == ("re-randomisation", False)


def urn_paths(size):
    """Every sequence of arms and outcomes, with the chance of the arms given the outcomes."""
    for arms, goods in itertools.product(itertools.product((0, 1), repeat=size), repeat=2):
        balls, chance = [1, 1], 1.0
        for arm, good in zip(arms, goods, strict=True):
            chance *= balls[arm] / sum(balls)
            balls[arm if good else 1 - arm] += 1
        means = [
            np.mean([g for a, g in zip(arms, goods, strict=True) if a == k] or [np.nan])
            for k in (0, 1)
        ]
        yield arms, goods, chance, means[1] - means[0]


@pytest.mark.parametrize("sides", [1, 2])
def test_every_test_matches_a_count_over_all_paths(sides):
    arms, goods, paths = (0, 1, 1, 0, 1, 1), (0, 1, 1, 1, 0, 1), list(urn_paths(6))

    def p_value(weigh):
        tails = [
            sum(weigh(a, g) * c for a, g, c, d in paths if sign * (d - 0.25) >= -1e-9)
            for sign in (1, -1)
        ]
        return min(sides * min(tails[:sides]) / sum(weigh(a, g) * c for a, g, c, _ in paths), 1)

    design = protocol(URN, size=6, analysis={"statistic": "difference", "sides": sides})
    found = analyse({"arm": ["ab"[arm] for arm in arms], "good": goods}, design, **KEYS).tests
    assert found["re-randomisation"].p_value == pytest.approx(p_value(lambda a, g: g == goods))
    assert found["exact-given-total"].p_value == pytest.approx(p_value(lambda a, g: sum(g) == 4))
    assert found["exact-conditional"].p_value == pytest.approx(
        p_value(lambda a, g: sum(a) == sum(g) == 4)
    )
    if sides == 1:
        tails = (
            p_value(lambda a, g, p=p: p ** sum(g) * (1 - p) ** (6 - sum(g)))
            for p in np.arange(1, 50) / 50
        )
        assert found["exact-unconditional"].p_value == pytest.approx(max(tails), abs=1e-3)


def test_sampled_reruns_agree_with_enumerated_ones():
    trial = quick_trial("thompson", "abc", guardrails={"update_every": 2})
    enrol(trial, "success", None, "failure", "success")
    trial.correct_outcome("P1", "failure", **WHY)
    trial.enter("P5", "c", **WHY)
    enrol(trial, "success", "failure", "success")
    exact = from_history(trial.history(), False).stages
    every, some = rerandomisation.enumerated(exact), rerandomisation.rerun(exact, 1, 0, 20_000)
    assert every.chances.sum() == pytest.approx(1)
    for threshold in (-1, 0, 1):
        chance = every.chances @ (every.extremes[0] > threshold + 1e-6)
        assert np.mean(some.extremes[0] > threshold + 1e-6) == pytest.approx(chance, abs=0.02)


@pytest.mark.parametrize(
    "policy", ["gittins", "thompson", "play-the-winner", "minimisation", "robbins"]
)
def test_a_rerun_held_to_the_real_arms_has_every_live_probability(policy):
    """Through delays, corrections, amendments, shortages, batches and strata."""
    trial = quick_trial(policy, size=100, factors={"site": ["x", "y"]})
    model = Model(trial, random.Random(policy))
    steps = [step for step in model.steps(160) if step != model.move]
    for place in (40, 80, 110):
        steps.insert(place, lambda: model.amend(policy))
    for step in steps:
        with contextlib.suppress(TrialallocError):
            step()[1]()
    subject, earlier = from_history(trial.history(), False), None
    rerun = np.zeros_like(subject.chances)
    for runner, world in subject.stages:
        output = runner.output(world, 1, advice=True, trace=True)
        rerandomisation._advance(earlier, runner, world._replace(source=SHADOW), output, 0, 0)
        rerun[: world.size, : output.advised.shape[1]] += output.advised
        earlier = runner, output
    assert len(subject.stages) > 3
    assert rerun == pytest.approx(subject.chances, abs=1e-9)
    known = ~np.isnan(subject.values)
    assert (
        output.arms["total"].sum(axis=1)[0].tolist()
        == np.bincount(subject.arms[known], subject.values[known], 3).tolist()
    )


NULLS = [[rate, rate] for rate in (0.1, 0.3, 0.5, 0.7, 0.9)]
RANDOMISED = [("gittins", 0.1), ("thompson", 0), (URN, 0)]


@pytest.mark.parametrize("test", ["exact-conditional", "exact-given-total", "exact-unconditional"])
@pytest.mark.parametrize(("policy", "floor"), [("gittins", 0), *RANDOMISED])
def test_an_exact_test_holds_its_level_at_every_rate(policy, floor, test):
    design = protocol(policy, size=40, guardrails={"min_probability": floor})
    (result,) = simulate(design, (0.2, 0.8), test=test, exact=True, baseline=False).results
    assert 0.005 < result.worst_type_i_error.value <= 0.05 + 1e-12
    (simulated,) = simulate(
        design, (0.2, 0.8), test=test, runs=4_000, seed=1, baseline=False
    ).results
    assert simulated.rejection.mean == pytest.approx(result.rejection.mean, abs=0.03)


@pytest.mark.parametrize(("policy", "floor"), RANDOMISED)
def test_re_randomisation_holds_its_level_even_under_drift_and_delay(policy, floor):
    design = protocol(policy, size=40, guardrails={"min_probability": floor})
    keys = {"test": "re-randomisation", "runs": 400, "seed": 1, "baseline": False, "workers": 1}
    steady = simulate(design, NULLS, **keys).results
    (drifting,) = simulate(design, (0.1, 0.1), drift=0.8, delay=3, **keys | {"runs": 1_000}).results
    assert 0.02 < np.mean([result.rejection.mean for result in steady]) < 0.065
    assert 0.015 < drifting.rejection.mean < 0.07


def test_with_no_ties_re_randomisation_has_just_its_level():
    design = protocol(
        "ucb",
        size=30,
        guardrails={"min_probability": 0.2},
        outcome={"type": "normal", "better": "lower"},
    )
    keys = {"test": "re-randomisation", "runs": 3_000, "seed": 1, "baseline": False}
    (result,) = simulate(design, means=(0, 0), sd=1, drift=3, delay=2, delay_sd=2, **keys).results
    assert result.rejection.mean == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize(("floor", "given"), [(0, False), (0.05, False), (0.25, True)])
def test_weighted_intervals_are_withheld_without_a_high_enough_floor(floor, given):
    enrol(
        trial := quick_trial("thompson", guardrails={"min_probability": floor}),
        *["success", "failure"] * 20,
    )
    assert bool(analyse(trial, runs=10).estimates["weighted"].arms["a"].interval) == given


def test_re_randomisation_holds_its_level_when_looks_can_stop_the_trial():
    stopping = {"every": 10, "superiority": 0.9, "takes_effect": "at-once"}
    keys = {"test": "re-randomisation", "runs": 1_000, "seed": 1, "baseline": False}
    (result,) = simulate(protocol("equal", size=40, stopping=stopping), (0.3, 0.3), **keys).results
    assert result.selected["b"].mean > 0.12
    assert result.rejection.mean < 0.07


@pytest.mark.parametrize(
    ("floor", "headline"), [(0, "exact-given-total"), (0.1, "re-randomisation")]
)
def test_the_headline_follows_from_the_design(floor, headline):
    enrol(
        trial := quick_trial(size=30, guardrails={"min_probability": floor}),
        *["success", "failure", "failure"] * 10,
    )
    found = analyse(trial)
    assert found.headline == headline
    assert ("probability of 0" in found.left_out.get("weighted", "")) == (floor == 0)


def test_a_method_whose_conditions_fail_is_left_out_with_the_reason():
    enrol(trial := quick_trial("thompson", "abc"), *["success", "failure"] * 4)
    assert "more than two arms" in analyse(trial).left_out["exact-conditional"]
    before = trial.status().receipt
    trial.amend(trial.protocol.replace(dropped=["c"]), outcome_driven=True, **WHY)
    found = analyse(trial)
    assert (found.headline, "driven by outcomes" in found.left_out["re-randomisation"]) == (
        None,
        True,
    )
    assert not any(test.valid for test in found.tests.values())
    assert analyse(trial, as_of=before).headline == "re-randomisation"


def test_a_file_that_its_protocol_could_not_have_made_is_refused():
    with pytest.raises(InvalidInputError, match='participant "2" the arm "a"'):
        analyse(ECMO, protocol("play-the-winner"), **KEYS)


def test_everyone_is_analysed_as_allocated_unless_they_are_left_out():
    enrol(trial := quick_trial("equal"), "success", "success", "success", "failure")
    trial.received("P1", "none", **WHY)
    trial.randomised_in_error("P2", informs=False, **WHY)
    trial.randomised_in_error("P3", analysed=False, **WHY)
    for population, successes in (("intention-to-treat", 2), ("per-protocol", 0)):
        found = analyse(trial, population=population)
        assert sum(arm.successes for arm in found.recorded.values()) == successes


def test_a_measured_outcome_matches_scipy_and_lower_can_be_better():
    luck = np.random.default_rng(1)
    values = {"a": luck.normal(120, 8, 30), "b": luck.normal(115, 8, 30)}
    table = {"arm": np.repeat(list(values), 30), "bp": np.concatenate(list(values.values()))}
    design = protocol("equal", outcome={"type": "normal", "better": "lower"})
    found = analyse(table, design, arm="arm", outcome="bp", runs=40_000)
    student = stats.ttest_ind(values["b"], values["a"], alternative="less")
    assert (found.statistic, found.tests["ordinary"].p_value) == pytest.approx(
        (-student.statistic, student.pvalue)
    )
    assert found.tests["re-randomisation"].p_value == pytest.approx(student.pvalue, abs=0.004)
    interval = stats.ttest_1samp(values["a"], 0).confidence_interval()
    assert found.estimates["raw"].arms["a"].interval == pytest.approx(interval)
    posterior, interval = (
        found.estimates["posterior"],
        stats.ttest_ind(values["b"], values["a"]).confidence_interval(),
    )
    assert posterior.differences["b"].interval == pytest.approx(interval, abs=0.05)
    assert posterior.better["b"] == pytest.approx(1 - student.pvalue, abs=0.002)


def test_the_posterior_follows_any_prior():
    mixture = [{"weight": 0.8, "alpha": 12, "beta": 28}, {"weight": 0.2, "alpha": 1, "beta": 1}]
    priors = {"arms": {"a": {"mixture": mixture}, "b": {"high": 0.6}}}
    found = analyse(ECMO, protocol(URN, size=12, prior=priors), **KEYS).estimates["posterior"]

    def first(x):
        return (0.8 * stats.beta.pdf(x, 12, 28) + 0.2) * (1 - x)

    whole = integrate.quad(first, 0, 1)[0]
    assert found.arms["a"].value == pytest.approx(
        integrate.quad(lambda x: x * first(x), 0, 1)[0] / whole
    )
    better = integrate.quad(lambda x: first(x) * (1 - (x / 0.6) ** 12), 0, 0.6)[0] / whole
    assert [found.better["b"], found.best["b"]] == pytest.approx([better] * 2, abs=1e-6)
    assert found.arms["b"].high == pytest.approx(0.6 * 0.975 ** (1 / 12), abs=1e-4)


def test_weighted_estimates_follow_their_formula():
    luck = np.random.default_rng(1)
    chance = luck.uniform(0.2, 0.8, 200)
    on_b, good = luck.random(200) < chance, luck.integers(2, size=200)
    table = {"arm": np.where(on_b, "b", "a"), "good": good, "p": chance}
    found = analyse(table, protocol(URN), **KEYS, probability={"b": "p"}, runs=10)
    weighted = found.estimates["weighted"]
    assert weighted.arms["b"].value == pytest.approx(np.average(good, weights=on_b / chance**0.5))
    odds = (chance / (1 - chance)) ** 0.5
    gap = np.average(good, weights=on_b / odds) - np.average(good, weights=~on_b * odds)
    assert weighted.differences["b"].value == pytest.approx(gap)
    assert math.isclose(np.diff(weighted.differences["b"].interval)[0], 0.29, abs_tol=0.03)


def test_analysing_a_blinded_trial_is_logged_and_its_bundle_gives_the_same(cli):
    trial = Trial.create("trialalloc.db", protocol("thompson", ["<a>", "b"], blinded=True))
    enrol(trial, *["success", "failure"] * 10)
    with pytest.raises(BlindedError):
        analyse(trial)
    found = json.loads(cli("analyse", "--unblinded", "Final", "--report", "r.html", "--json"))
    assert [event.data for event in trial.log()][-1] == {"what": "analysis"}
    cli("export", "b.zip", "--unblinded", "Final")
    assert json.loads(cli("analyse", "b.zip", "--json"))["tests"] == found["tests"]
    assert "re-randomisation  " in cli("analyse", "b.zip")
    page = Path("r.html").read_text("utf-8")
    assert (page.count("<img"), "<a>" in page) == (2, False)


def feed(trial, good, count):
    """Everyone on the arm `good` succeeds, and everyone else fails."""
    for _ in range(count):
        allocation = trial.allocate(f"P{trial.status().allocated + 1}")
        trial.record_outcome(
            allocation.participant, "success" if allocation.arm == good else "failure"
        )


def test_a_trial_is_tested_where_it_was_advised_to_stop_however_slow_its_committee():
    rules = {"looks": [16, 30], "superiority": 0.99}
    feed(trial := quick_trial("blocks", size=40, stopping=rules), "b", 16)
    trial.look()
    prompt = analyse(trial, runs=500)
    feed(trial, "b", 3)
    trial.decide(True, **WHY)
    slow = analyse(trial, runs=500)
    assert slow.tests[slow.headline] == prompt.tests[prompt.headline]
    assert slow.tests[slow.headline].p_value < 0.05


def test_futility_that_a_committee_may_decline_does_not_thin_the_reruns():
    rules = {"every": 4, "against": "control", "futility": 0.5, "futility_margin": 0.5}
    feed(trial := quick_trial("blocks", size=12, control="a", stopping=rules), "b", 12)
    (stage,) = from_history(trial.history(), False).stages
    assert np.isfinite(rerandomisation.rerun([stage], 1, 0, 200).extremes).all()


def test_ordinary_tests_are_valid_only_if_everyone_had_the_same_chances():
    feed(trial := quick_trial("equal", "abc"), "b", 12)
    assert analyse(trial, runs=10).tests["ordinary"].valid
    trial.allocate("late", unavailable="b", **WHY)
    found = analyse(trial, runs=10)
    assert (found.tests["ordinary"].valid, "weighted" in found.estimates) == (False, True)


def test_an_amendment_that_changes_no_decision_keeps_the_exact_tests():
    feed(trial := quick_trial(size=10), "b", 5)
    trial.amend(trial.protocol.replace(outcome={"due_days": 9}), outcome_driven=False, **WHY)
    feed(trial, "b", 5)
    assert analyse(trial).headline == "exact-given-total"


def test_measurements_that_are_all_alike_show_nothing():
    design = protocol("equal", outcome={"type": "normal", "better": "higher"})
    found = analyse(
        {"arm": [*"a" * 12, *"b" * 28], "y": [0.1] * 40}, design, arm="arm", outcome="y"
    )
    assert min(test.p_value for test in found.tests.values()) >= 0.5
    assert found.estimates["raw"].differences["b"].interval == (0, 0)


def stopped_for_b(**sections):
    rules = {"looks": [16, 30], "superiority": 0.99}
    feed(trial := quick_trial("blocks", size=40, stopping=rules, **sections), "b", 16)
    assert trial.look().data["ending"]
    return trial


def test_a_test_that_is_amended_after_the_stop_is_the_one_that_is_rerun():
    trial = stopped_for_b(control="a")
    trial.amend(trial.protocol.replace(control="b"), outcome_driven=False, **WHY)
    last = from_history(trial.history(), False).stages[-1]
    assert last.runner.design.protocol.control == "b"
    assert analyse(trial, runs=500).tests["re-randomisation"].p_value > 0


def reverse(trial, rows):
    for row in trial.history().participants[rows]:
        opposite = "failure" if row["outcome"] == "success" else "success"
        trial.correct_outcome(row["participant"], opposite, **WHY)


def test_a_look_that_corrections_overturn_at_once_does_not_end_the_analysis():
    reverse(trial := stopped_for_b(), slice(8))
    assert "voided the look in event 34" in analyse(trial).left_out["re-randomisation"]
    assert not trial.look().data["ending"]
    feed(trial, "b", 4)
    subject = from_history(trial.history(), False)
    assert (subject.stopped_at, subject.obstacle, subject.stages[-1].world.size) == (None, "", 20)


def test_a_look_that_is_voided_after_more_allocations_counts_only_while_its_retakes_agree():
    feed(trial := stopped_for_b(), "b", 1)
    reverse(trial, slice(1))
    assert trial.look().data["ending"]
    assert from_history(trial.history(), False).stopped_at == 16
    reverse(trial, slice(1, 8))
    assert not trial.look().data["ending"]
    assert "voided the look in event 34" in analyse(trial).left_out["re-randomisation"]


def test_ordinary_tests_are_not_valid_after_looks_that_an_amendment_has_removed():
    feed(trial := quick_trial("blocks", stopping={"every": 4, "superiority": 0.9999}), "c", 6)
    trial.amend(trial.protocol.replace(stopping=None), outcome_driven=False, **WHY)
    found = analyse(trial, runs=10)
    assert not found.tests["ordinary"].valid
    assert "stop early" in found.left_out["re-randomisation-conditional"]


def test_someone_given_another_pack_of_their_own_arm_stays_in_the_per_protocol_analysis():
    arms = enrol(trial := quick_trial("blocks"), *["success"] * 4)
    trial.received("P1", arms[0], **WHY)
    recorded = analyse(trial, population="per-protocol", runs=10).recorded
    assert sum(arm.successes for arm in recorded.values()) == 4


def test_an_exported_table_is_not_taken_for_the_ledger(tmp_path):
    feed(trial := quick_trial("thompson"), "b", 6)
    trial.export(tmp_path / "t.csv")
    with pytest.raises(InvalidInputError, match="its database or its bundle"):
        analyse(tmp_path / "t.csv", trial.protocol)


def test_a_column_with_only_the_given_arms_chance_gives_the_same_weights():
    feed(trial := quick_trial("thompson", "abc", guardrails={"min_probability": 0.1}), "b", 30)
    rows = trial.history().participants
    table = {
        "arm": [row["arm"] for row in rows],
        "good": [int(row["outcome"] == "success") for row in rows],
        "chance": [row[f"probability_{row['arm']}"] for row in rows],
    }
    logged = analyse(table, trial.protocol, probability="chance", runs=10, **KEYS)
    derived = analyse(table, trial.protocol, runs=10, **KEYS)
    assert logged.estimates["weighted"] == derived.estimates["weighted"]


def test_drop_the_loser_has_no_weighted_intervals_even_if_its_chances_stay_even():
    enrol(trial := quick_trial("drop-the-loser"), *["success"] * 60)
    assert analyse(trial, runs=10).estimates["weighted"].arms["a"].interval is None
