"""Searching the policies and their guardrails for the most benefit at a given power."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trialalloc.decision.design import Design
from trialalloc.decision.verdict import RERUN, in_words
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.progress import Progress, unreported
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.remedies import Action, Option
from trialalloc.simulation.benefit import benefit_for, benefit_in
from trialalloc.simulation.measures import truly_better
from trialalloc.simulation.parallel import RunOptions, in_order
from trialalloc.simulation.results import result_of
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.scenario import Scenario
from trialalloc.simulation.simulate import ScenarioSource, scenarios_of, source_for
from trialalloc.simulation.summarising import summarise
from trialalloc.simulation.verdicts import method_of
from trialalloc.statistics.moments import Estimate

MAX_SIZE = 1_000
FIRST_SHARE = 0.15  # of the runs, which every design has before the likely ones have them all
FEWEST_FIRST = 50
MOST_FINALISTS = 12
DOUBTS = 1.645  # Monte Carlo errors by which a power must pass, to be 95% sure of it
# Floors are shares of an equal chance, and burn-ins are shares of the size.
FLOORS = (0.1, 0.2, 0.4, 0.6, 0.8)
BURN_INS = (0.1, 0.4)
FIXED = {"name": "blocks"}
GENTLE = [{"name": name} for name in ("dbcd", "erade", "randomised-play-the-winner")]
# Each of these is tried under every floor and burn-in.
EAGER = [{"name": "gittins"}, {"name": "ucb"}, {"name": "thompson"}]
TEMPERED = [{"name": "thompson", "power": power} for power in (0.5, "n/2N")]


@dataclass(frozen=True)
class Candidate:
    label: str
    protocol: Protocol
    verdict: str
    power: Estimate  # the least in any scenario that has a better arm
    benefit: Estimate  # the mean over those scenarios
    runs: int  # on which the power rests


@dataclass(frozen=True)
class Choice:
    least_power: float
    benefit: str  # what it is
    seed: int
    scenarios: list[Scenario]
    best: Candidate | None  # the most benefit, of those that surely have that power
    frontier: list[Candidate]  # No other has both more power and more benefit. Most power first.
    others: list[Candidate]


def choose(
    protocol: ProtocolSource | None = None,
    rates: ArrayLike | None = None,
    *,
    power: float,
    size: int | None = None,
    scenarios: ScenarioSource = (),
    runs: int = 1_200,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = unreported,
    **setting: Any,
) -> Choice:
    """Find the designs that do most for their participants, at each power of their own verdict.

    Args:
        protocol: Everything in it is kept but its policy and guardrails. With none, the outcome is
            binary, and the first arm is the control.
        rates: The true rates, by arm. A list of lists is several scenarios.
        power: The least that will do, in every scenario that has a better arm.
        size: It replaces the protocol's own.
        scenarios: `Scenario`s, or the path of their file.
        runs: For the power of each design that might be on the frontier.
        seed: By default it is random.
        workers: Threads. By default there is one for each core.
        progress: A function that is told the share of the work that is done.
        **setting: A scenario's other keys, such as `means`, `delay` and `drift`.

    Returns:
        The frontier, and the best design on it that has that power.

    Raises:
        InvalidInputError: No scenario has a better arm, or the protocol has looks or a named test.
    """
    if not 0 < power < 1:
        raise InvalidInputError(f"The power must be between 0 and 1, not {power!r}.")
    options = RunOptions.checked(runs, seed, workers, progress)
    cases = scenarios_of(scenarios, {"rates": rates, **setting})
    base = _base(protocol, cases[0], size)
    cases = [each for each in cases if _has_better_arm(each, base)]
    if not cases:
        raise InvalidInputError("Give a scenario in which some arm is better than control.")
    runners = dict(_runners(base))
    first = min(max(round(FIRST_SHARE * runs), FEWEST_FIRST), runs)
    tried = _try_each(runners, cases, replace(options.part(0, 2), runs=first))
    finalists = {each.label: runners[each.label] for each in _finalists(tried)}
    # Fresh runs, or the designs that were lucky at first would look better than they are.
    checked = _try_each(finalists, cases, replace(options.part(1, 2), seed=options.seed + 1))
    frontier = _frontier(checked)
    others = [each for each in checked if each not in frontier]
    others += [each for each in tried if each.label not in finalists]
    sure = [each for each in frontier if each.power.mean - DOUBTS * each.power.se >= power]
    best = sure[-1] if sure else None
    return Choice(power, benefit_for(base).name, options.seed, cases, best, frontier, others)


def _base(source: ProtocolSource | None, scenario: Scenario, size: int | None) -> Protocol:
    if source is not None:
        protocol = Protocol.of(source)
    elif size is None or scenario.rates is None:
        raise InvalidInputError(
            "Give a protocol; or ", Option("size"), " and ", Option("rates"), "."
        )
    else:
        others = range(1, len(scenario.rates))
        arms = ["control", *(f"treatment {k}" if len(others) > 1 else "treatment" for k in others)]
        protocol = Protocol(name="chosen", size=size, arms=arms, control="control", policy=FIXED)
    protocol = protocol.replace(policy=FIXED, guardrails={})
    protocol = protocol if size is None else protocol.resized(size)
    if protocol.size > MAX_SIZE:
        raise InvalidInputError(f"A search can have {MAX_SIZE:,} participants at most.")
    if protocol.stopping or protocol.analysis.test:
        raise InvalidInputError(
            "A stopping rule or a named test holds its alpha only once it is tuned to one design, "
            "so powers could not be compared. Leave it out; then add it, and run: ",
            Action("calibrate"),
        )
    return protocol


def _has_better_arm(scenario: Scenario, base: Protocol) -> bool:
    return bool(truly_better(base, RERUN, source_for(scenario, base, base).true_means()).any())


def _runners(base: Protocol) -> Iterator[tuple[str, Runner]]:
    """Yield each design that can serve this protocol, with its label."""
    even = 1 / len(base.arms)
    floors = [round(share * even, 3) for share in FLOORS]
    burn_ins = [len(base.arms) * max(round(share * base.size * even), 1) for share in BURN_INS]
    designs: list[tuple[dict[str, Any], int, float]] = [(FIXED, 0, 0)]
    designs += itertools.product(GENTLE, burn_ins[:1], floors[:1])
    designs += itertools.product(TEMPERED, burn_ins[:1], floors[:3:2])
    designs += itertools.product(EAGER, burn_ins, floors)
    for policy, burn_in, floor in designs:
        words = [policy["name"], *(f"{key} {policy[key]}" for key in policy if key != "name")]
        words += [f"burn-in {burn_in}", f"floor {floor:g}"] if floor else []
        guardrails = {"burn_in": burn_in, "min_probability": floor} if floor else {}
        with suppress(InvalidInputError, PolicyError):
            yield (
                ", ".join(words),
                Runner(Design(base.replace(policy=policy, guardrails=guardrails))),
            )


def _try_each(
    runners: dict[str, Runner], cases: Sequence[Scenario], options: RunOptions
) -> list[Candidate]:
    """The designs share the threads, since one's runs are too few to share."""
    alone = replace(options, workers=1, progress=unreported)
    jobs = ((label, runner, cases, alone) for label, runner in runners.items())
    tried = []
    with closing(in_order(runners.values(), options, _try, jobs)) as candidates:
        for candidate in candidates:
            tried.append(candidate)
            options.progress(len(tried) / len(runners))
    return tried


def _try(label: str, runner: Runner, cases: Sequence[Scenario], options: RunOptions) -> Candidate:
    design, method = runner.design, method_of(runner.design)
    protocol = design.protocol
    # A benefit needs no reruns, and so can afford many more runs than a power.
    options = replace(options, runs=5 * options.runs, verdict_runs=options.runs)
    powers, benefits = [], []
    for case in cases:
        source = source_for(case, protocol, protocol)
        found = summarise(runner, source, options, method).estimates
        powers.append(found["verdict.right"])
        # It takes the scenario for its own null, since no figure under the null is read.
        if (
            benefit := benefit_in(result_of(design, source, "", method, found, found), protocol)
        ) is None:
            raise InvalidInputError(f"In {case.label}, no {benefit_for(protocol).name} is known.")
        benefits.append([benefit.mean, benefit.sd, benefit.se])
    judged = options.verdict_runs if method == RERUN else options.runs
    weakest = min(powers, key=lambda each: each.mean)
    mean = Estimate(*np.mean(benefits, axis=0).tolist())
    return Candidate(label, protocol, in_words(protocol, method), weakest, mean, judged or 0)


def _gain(candidate: Candidate) -> float:
    return benefit_for(candidate.protocol).sign * candidate.benefit.mean


def _frontier(candidates: Sequence[Candidate]) -> list[Candidate]:
    frontier: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: (-each.power.mean, -_gain(each))):
        if not frontier or _gain(each) > _gain(frontier[-1]):
            frontier.append(each)
    return frontier


def _finalists(tried: Sequence[Candidate]) -> list[Candidate]:
    """Return the fixed design, and those that fall least short of any with as much benefit."""

    def shortfall(candidate: Candidate) -> float:
        rivals = (each for each in tried if _gain(each) >= _gain(candidate))
        return max(each.power.mean for each in rivals) - candidate.power.mean

    fixed, *adaptive = tried
    count = max(MOST_FINALISTS, len(_frontier(tried)))
    return [fixed, *sorted(adaptive, key=shortfall)[:count]]
