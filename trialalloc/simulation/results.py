"""A design's operating characteristics in one world."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trialalloc.decision.design import Design
from trialalloc.policy import Floats
from trialalloc.protocol import Protocol
from trialalloc.simulation.loop import Output
from trialalloc.simulation.runner import Effort, Runner
from trialalloc.simulation.worlds import World, null_of, true_means
from trialalloc.statistics.comparisons import any_rejection, any_t_rejection
from trialalloc.statistics.moments import Estimate


@dataclass(frozen=True)
class WorstCase:
    value: float
    rate: float  # common to the arms


@dataclass(frozen=True)
class Result:
    design: str
    policy: str
    size: int
    truth: dict[str, float]  # each arm's success rate, or mean
    test: str  # the protocol's, in words
    enrolled: Estimate  # fewer than `size` if the policy stops the trial
    successes: Estimate | None  # for a binary outcome
    success_rate: Estimate | None  # among known outcomes
    mean: Estimate | None  # of the known outcomes, if they are normal
    rejection: Estimate  # by the protocol's test
    type_i_error: Estimate  # the same, were every arm as good as control
    share: dict[str, Estimate]
    selected: dict[str, Estimate]  # how often the policy stops the trial and selects each arm
    worst_type_i_error: WorstCase | None = None  # from exact evaluation


def evaluate(design: Design, world: World, effort: Effort) -> Result:
    protocol, runner, count = design.protocol, Runner(design), len(design.protocol.arms)
    measure = functools.partial(_measure, protocol)
    rejection, enrolled, total, mean, *by_arm = runner.estimate(world, effort.part(0, 2), measure)
    null, is_normal = null_of(world, protocol.control_number), protocol.outcome.is_normal
    truth = protocol.outcome.sign * true_means(world) + 0.0
    return Result(
        design=protocol.name,
        policy=design.policy.name,
        size=protocol.size,
        truth=dict(zip(protocol.arms, truth.tolist(), strict=True)),
        test=protocol.test_in_words,
        enrolled=enrolled,
        successes=None if is_normal else total,
        success_rate=None if is_normal else mean,
        mean=mean if is_normal else None,
        rejection=rejection,
        type_i_error=rejection
        if null is None
        else runner.estimate(null, effort.part(1, 2), measure)[0],
        share=dict(zip(protocol.arms, by_arm[:count], strict=True)),
        selected=dict(zip(protocol.arms, by_arm[count:], strict=True)),
    )


def _measure(protocol: Protocol, output: Output) -> Floats:
    strata = np.asarray(output.arms)
    allocated, observed, total = (
        np.einsum("rsa->ra", strata[f]) for f in ("allocated", "observed", "total")
    )
    test = {"control": protocol.control_number, **dict(protocol.analysis)}
    if protocol.outcome.is_normal:
        means = total / np.maximum(observed, 1)
        offsets = strata["total"] / np.maximum(strata["observed"], 1) - means[:, None]
        spreads = (strata["spread"] + strata["observed"] * offsets**2).sum(axis=1)
        rejected = any_t_rejection(observed, means, spreads, **test)
    else:
        successes = total.astype(np.int64)
        rejected = any_rejection(successes, observed - successes, **test)
    enrolled, known, total = (np.einsum("ra->r", each) for each in (allocated, observed, total))
    mean = protocol.outcome.sign * total / np.maximum(known, 1)
    selected = output.selected == np.arange(len(protocol.arms))[:, None]
    shares = allocated.T / np.maximum(enrolled, 1)
    return np.vstack([rejected, enrolled, total, mean, shares, selected])


def baselines(protocols: Iterable[Protocol]) -> list[Protocol]:
    """Equal allocation, once for each size, set of arms and test among `protocols`."""
    distinct = {(p.size, p.arms, p.control_number, p.analysis, p.outcome): p for p in protocols}
    equal = {"name": "equal allocation", "policy": {"name": "equal"}}
    return [p.replace(**equal, guardrails={}, factors={}) for p in distinct.values()]
