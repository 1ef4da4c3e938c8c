"""A design's operating characteristics in one source, whether simulated or exact."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from trialalloc.arrays import Floats
from trialalloc.decision.design import Design
from trialalloc.decision.verdict import RERUN, RULE, TOO_PREDICTABLE, in_words, names_arms
from trialalloc.errors import InvalidInputError
from trialalloc.protocol import Protocol
from trialalloc.protocol.looks import ENDINGS
from trialalloc.simulation.engine.source import Source
from trialalloc.simulation.engine.truth import Truth
from trialalloc.simulation.measures import truly_better
from trialalloc.simulation.parallel import RunOptions
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.summarising import summarise, verdict_runs
from trialalloc.statistics.moments import Estimate

LEVEL_SLACK = 1.05  # a test holds its alpha if its error is within this, and Monte Carlo error


@dataclass(frozen=True)
class WorstCase:
    value: float
    rate: float  # common to the arms


@dataclass(frozen=True)
class Result:
    design: str
    policy: str
    scenario: str
    size: int
    truth: dict[str, float]  # each arm's success rate or mean; or its ratio to control
    verdict: str  # how the trial will be judged, in words
    no_verdict: str | None  # why it will not be, if so
    test: str  # the protocol's named test or else the ordinary one, in words
    enrolled: Estimate  # fewer than `size` if the trial stops
    turned_away: Estimate  # while the policy waited
    successes: Estimate | None  # for a binary outcome
    success_rate: Estimate | None  # among known outcomes
    mean: Estimate | None  # of the known outcomes, if they are measured
    # These five are the verdict's.
    power: Estimate | None  # None if no arm is better, or a named test does not hold its alpha
    type_i_error: Estimate  # were every arm as good as control
    type_i_error_under_drift: Estimate | None  # for a posterior rule under adaptive allocation
    is_inflated: bool  # It is a test that was asked for by name, and does not hold its alpha.
    verdict_runs: int | None  # None if they are exact
    # These two are the `test`'s.
    rejection: Estimate
    rejection_under_null: Estimate
    share: dict[str, Estimate]
    bias: dict[str, Estimate | None]  # of an arm's observed mean, in the runs where it has one
    selected: dict[str, Estimate]  # how often the trial stops and selects each arm
    stopped: dict[str, Estimate]  # how often a look ends it, for each reason
    false_superiority: Estimate  # how often one would for superiority, under the null
    picks_best: Estimate | None  # the selected arm, or else the best observed, is the best
    imbalance: Estimate | None  # a worse arm has a tenth of the participants more than the best
    predictability: Estimate  # how often the likeliest arm is the one given
    # These two are for a time to an event, and run to the look or the analysis that ends the trial.
    duration: Estimate | None = None
    events: Estimate | None = None
    # These three are for a verdict that names arms, among three or more.
    found_better: dict[str, Estimate] | None = None  # how often each arm is
    power_for_all: Estimate | None = None  # Every arm that is better is found to be.
    familywise_error: Estimate | None = None  # One that is not better is, in this scenario.
    worst_type_i_error: WorstCase | None = None  # the `test`'s, from exact evaluation
    per_run: dict[str, Floats] | None = field(default=None, compare=False, repr=False)

    @property
    def mean_outcome(self) -> float:
        estimate = self.success_rate or self.mean
        return math.nan if estimate is None else estimate.mean


def evaluate(
    runner: Runner, source: Source, options: RunOptions, method: str | None, scenario: str
) -> Result:
    design = runner.design
    found, per_run = summarise(runner, source, options.part(0, 2), method)
    under_null = found
    if null := null_of(source, design.protocol):
        rest = replace(options.part(1, 2), per_run=False)
        under_null = summarise(runner, null, rest, method).estimates
    result = result_of(design, source, scenario, method, found, under_null)
    return replace(result, per_run=per_run, verdict_runs=verdict_runs(design, method, options))


def null_of(source: Source, protocol: Protocol) -> Source | None:
    """With a non-inferiority margin, every other arm is worse than control by just that much."""
    control = protocol.control_number
    if not (protocol.analysis.margin and isinstance(source, Truth)):
        return source.null(control)
    is_other = np.arange(len(protocol.arms)) != control
    if protocol.outcome.is_coded and source.means[control] < protocol.analysis.margin:
        raise InvalidInputError(
            f"No arm can be worse than this control by the margin of {protocol.analysis.margin:g}, "
            "so there is no null to test."
        )
    alike = source.null(control) or source
    return replace(alike, means=source.means[control] - protocol.analysis.margin * is_other)


def result_of(
    design: Design,
    source: Source,
    scenario: str,
    method: str | None,
    found: Mapping[str, Estimate],
    null: Mapping[str, Estimate],
) -> Result:
    """Gather it from the estimates of the quantities in `measures`."""
    protocol = design.protocol
    means = source.true_means()
    is_coded = protocol.outcome.is_coded
    truth = dict(zip(protocol.arms, (protocol.outcome.flip(means) + 0.0).tolist(), strict=True))
    is_by_ratio = isinstance(source, Truth) and source.law is not None
    if is_by_ratio:
        logs = protocol.outcome.flip(means - means[protocol.control_number])
        truth = dict(zip(protocol.arms, np.exp(logs).tolist(), strict=True))
    best = protocol.arms[means.argmax()] if np.sum(means == means.max()) == 1 else None
    error = null["verdict.finds_difference"]
    mean = _where_known(found["mean"], found["has_mean"])
    is_doubted = method not in (None, RULE, RERUN) and (design.adapts or protocol.analysis.test)
    is_inflated = bool(
        is_doubted and error.mean > LEVEL_SLACK * protocol.analysis.alpha + 2 * error.se
    )
    has_power = truly_better(protocol, method, means).any() and not is_inflated
    has_several = len(protocol.arms) > 2 and method is not None and names_arms(protocol, method)
    unbiased = "mean_less_drift" if f"mean_less_drift.{protocol.arms[0]}" in found else "mean"

    def by_arm(quantity: str) -> dict[str, Estimate]:
        return {arm: found[f"{quantity}.{arm}"] for arm in protocol.arms}

    return Result(
        design=protocol.name,
        policy=design.policy.name,
        scenario=scenario,
        size=protocol.size,
        truth=truth,
        verdict=in_words(protocol, method),
        no_verdict=None if method else TOO_PREDICTABLE,
        test=protocol.test_in_words(protocol.analysis.test),
        enrolled=found["enrolled"],
        turned_away=found["turned_away"],
        successes=found["total"] if is_coded else None,
        success_rate=mean if is_coded else None,
        mean=None if is_coded else mean,
        rejection=found["rejected"],
        type_i_error=error,
        rejection_under_null=null["rejected"],
        type_i_error_under_drift=None,
        is_inflated=is_inflated,
        verdict_runs=None,
        power=found["verdict.right"] if has_power else None,
        share=by_arm("share"),
        bias={
            arm: _where_known(found[f"{unbiased}.{arm}"], found[f"has_mean.{arm}"], truth[arm])
            for arm in (() if is_by_ratio else truth)
        },
        selected=by_arm("selected"),
        stopped={ending: found[f"stopped.{ending}"] for ending in ENDINGS},
        false_superiority=null["stopped.superiority"],
        picks_best=found[f"picked.{best}"] if best else None,
        imbalance=found[f"starved.{best}"] if best else None,
        predictability=found["guessed"],
        duration=found.get("duration"),
        events=found.get("events"),
        found_better=by_arm("verdict.better") if has_several else None,
        power_for_all=found["verdict.all_right"] if has_several and has_power else None,
        familywise_error=found["verdict.wrong"] if has_several else None,
    )


def _where_known(mean: Estimate, present: Estimate, less: float = 0) -> Estimate | None:
    """`mean` counts a run with no outcomes as 0."""
    if present.mean == 0:
        return None
    if present.mean == 1:
        return Estimate(mean.mean - less, mean.sd, mean.se)
    average = mean.mean / present.mean
    sd = max((mean.sd**2 + mean.mean**2) / present.mean - average**2, 0) ** 0.5
    return Estimate(average - less, sd, sd * mean.se / (mean.sd or 1) / present.mean**0.5)


def baselines(protocols: Iterable[Protocol]) -> list[Protocol]:
    """Return equal allocation, once for each size, set of arms, test and set of looks."""
    equal = {}
    for protocol in protocols:
        plain = protocol.replace(
            name="equal allocation",
            policy={"name": "equal"},
            guardrails={},
            prior=protocol.to_dict()["prior"] if protocol.stopping else {},
            blinded=False,
            control=protocol.arms[protocol.control_number],
        )
        equal[json.dumps(plain.to_dict())] = plain
    return list(equal.values())
