import re
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from helpers import final_counts, protocol, quick_trial
from trialalloc import Protocol, Scenario, analyse, design_report, simulate, trial_report
from trialalloc.analysis.effects import leading_estimates
from trialalloc.analysis.from_simulation import accuracy_of, datasets_of
from trialalloc.decision.design import Design
from trialalloc.reports.specification import specification
from trialalloc.simulation.courses import courses_of
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.simulate import source_for

ROOT = Path(__file__).parents[2]
ARREST = Protocol.load(ROOT / "examples/arrest.toml")
SEQUENTIAL = {"rule": "group-sequential", "looks": [0.5]}


def prepared(design, **scenario):
    return Runner(Design(design)), source_for(Scenario(**scenario), design, design)


def text_of(page):
    return " ".join(BeautifulSoup(page, "html.parser").get_text(" ").split())


@pytest.mark.slow
def test_a_null_scenario_has_no_power_and_the_design_is_in_sentences():
    found = simulate(ARREST, [[0.12, 0.37], [0.12, 0.12]], runs=500, seed=1)
    page = design_report(found)
    rows = BeautifulSoup(page, "html.parser").select("tbody tr:has(td)")
    assert [row.select("td")[0].text == "\N{EN DASH}" for row in rows] == [False, False, True, True]
    for words in ("is Beta(1, 1)", "after 30, 60, 90 and 120 outcomes", "rises above 0.75"):
        assert words in text_of(page)


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.toml")), ids=lambda file: file.stem)
def test_every_example_can_be_put_in_words(file):
    words = specification(Design(Protocol.load(file)))
    assert {"Trial", "Allocation", "Interim looks", "Verdict"} <= words.keys()
    assert not re.search(r"None|[{}\[\]]", " ".join(words.values()))


def test_stopping_by_look_adds_up_to_the_simulations_own_figures():
    (result,) = simulate(ARREST, [0.12, 0.37], runs=2_000, seed=1, baseline=False).results
    courses = courses_of(*prepared(ARREST, rates=[0.12, 0.37]), 1, 2_000)
    shares = {n: each["superiority"] for n, each in courses.stopping_by_look(ARREST).items()}
    assert sum(shares.values()) == pytest.approx(result.stopped["superiority"].mean)
    size = sum(n * share for n, share in shares.items()) + 150 * (1 - sum(shares.values()))
    assert size == pytest.approx(result.enrolled.mean)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        protocol("thompson", size=120, guardrails={"burn_in": 10, "min_probability": 0.2}),
        protocol("equal", size=120, stopping=SEQUENTIAL),
    ],
    ids=["weighted", "median-unbiased"],
)
def test_a_simulated_trial_is_estimated_as_its_file_would_be(design):
    for dataset in datasets_of(*prepared(design, rates=[0.3, 0.6]), 1, 4):
        table = {"arm": np.array(design.arms)[dataset.arms], "good": dataset.values.astype(int)}
        found = analyse(table, design, arm="arm", outcome="good", success=1, runs=1)
        simulated = leading_estimates(dataset)[found.effect].differences["b"]
        assert vars(simulated) == pytest.approx(
            vars(found.estimates[found.effect].differences["b"])
        )


def test_a_fixed_designs_estimate_is_unbiased_and_covers():
    design = protocol("blocks", size=100, outcome={"type": "normal", "better": "lower"})
    (found,) = accuracy_of(*prepared(design, means=[3, 1], sd=2), 1)
    assert (found.truth, found.given) == (-2, 1)
    assert abs(found.bias.mean) < 4 * found.bias.se
    assert found.bias.sd == pytest.approx(2 * (2 / 50) ** 0.5, rel=0.1)
    assert found.coverage.mean == pytest.approx(0.95, abs=0.025)


def test_where_a_lower_rate_is_better_the_truth_is_still_the_difference():
    design = protocol("blocks", size=100, outcome={"better": "lower"})
    (found,) = accuracy_of(*prepared(design, rates=[0.6, 0.3]), 1)
    assert (found.truth, found.bias.mean) == pytest.approx((-0.3, 0), abs=0.012)


@pytest.mark.slow
def test_an_adaptive_ordinal_trial_is_judged_on_its_mean_utility():
    outcome = {"type": "ordinal", "levels": ["bad", "good"]}
    design = protocol("thompson", size=60, outcome=outcome, guardrails={"min_probability": 0.25})
    found = accuracy_of(*prepared(design, shares=[0.5, 0.5], odds_ratios=[1, 3]), 1)[0]
    assert (found.method, found.truth) == ("weighted", pytest.approx(0.25, abs=0.003))


@pytest.mark.slow
def test_a_non_inferiority_design_has_a_power_curve_where_the_arms_are_alike():
    design = protocol("blocks", analysis={"margin": 0.15})
    page = design_report(simulate(design, [0.8, 0.8], runs=200, seed=1))
    assert "scaled up and down" in page


@pytest.mark.parametrize("policy", ["dbcd", "ucb", "thompson", "gittins"])
def test_a_prior_is_described_just_if_it_changes_the_allocations(policy):
    flat, strong = (protocol(policy, size=30, prior=p) for p in ({}, {"alpha": 30, "beta": 2}))
    sizes = [final_counts(design, [0.3, 0.6], 50) for design in (flat, strong)]
    assert ("Priors" in specification(Design(strong))) == (sizes[0] != sizes[1]).any()


def test_after_advice_is_declined_a_later_look_has_its_own_effect():
    trial = quick_trial("blocks", size=160, stopping=SEQUENTIAL | {"looks": [40, 120]})
    for number in range(120):
        given = trial.allocate(f"P{number}")
        is_good = (given.arm == "b") == (number < 40) if number % 10 else number % 20
        trial.record_outcome(given.participant, "success" if is_good else "failure")
        if number == 39:
            trial.look()
            trial.decide(False, reason="too soon")
    trial.look()
    effects = re.findall(r"less a \([\w-]+\) (\S+)", text_of(trial_report(trial.history())))
    assert float(effects[0]) < 0 < float(effects[1])
    assert "decided" not in trial_report(trial.history(by_arm=False))


def test_the_terminal_keeps_to_100_columns_and_each_runs_column_is_documented(cli):
    arms = [f"an arm with a long name {number}" for number in range(5)]
    design = protocol("equal", arms, name="n" * 60, stopping={"every": 50, "superiority": 0.99})
    Path("p.toml").write_text(design.to_toml(), "utf-8")
    options = "--rates 0.2,0.3,0.3,0.3,0.5 --drift 0.1 --runs 200 --per-run r.csv"
    assert max(map(len, cli("simulate", "p.toml", *options.split()).splitlines())) <= 100
    names = Path("r.csv").read_text("utf-8-sig").splitlines()[0].split(",")
    manual = (ROOT / "docs/simulation.md").read_text("utf-8")
    generic = {re.sub("an arm with.*", "ARM", name) for name in names} | {"duration", "events"}
    assert [name for name in generic if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("rules", "threshold"),
    [
        (SEQUENTIAL, "boundary 2.963"),
        ({"looks": [0.5], "superiority": [0.999, 0.98]}, "above 0.999"),
    ],
)
def test_a_committee_reads_each_look_first_and_a_pooled_report_has_none_of_it(rules, threshold):
    trial = quick_trial("blocks", size=80, stopping=rules)
    for number in range(40):
        trial.allocate(f"P{number}")
        trial.record_outcome(f"P{number}", "success" if number % 2 else "failure")
    trial.look()
    trial.withdraw(trial.allocate("late").participant, reason="moved")
    text = text_of(trial_report(trial.history()))
    figure = analyse(trial, runs=1).estimates["adjusted"].differences["b"]
    assert (
        text.index(threshold)
        < text.index("Success rate on b, less a")
        < text.index("Randomised: 41")
    )
    assert format(figure.value, trial.protocol.outcome.number_format) in text
    assert "1 withdrawn" in text
    assert "Chance" not in text
    pooled = text_of(trial_report(trial.history(by_arm=False)))
    assert "Look 1: 40 outcomes" in pooled
    assert not re.search("Threshold|less a|Allocated to", pooled)
