"""UCB1: give the arm with the highest upper confidence bound."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from trialalloc.policy import (
    Floats,
    ManyAdvice,
    ManyView,
    Policy,
    Prepared,
    Register,
    Settings,
    Situation,
    array_kernel,
    hookimpl,
    outcome_sds,
    share_highest,
)
from trialalloc.protocol import Protocol


class Constants(NamedTuple):
    exploration: float
    sd: float  # 0 if it must be estimated
    sign: float
    counts_pending: float  # 1 if outcomes that are awaited count towards an arm's first try
    logs: Floats  # of 1, 1, 2, 3, ...


class BoundSettings(Settings):
    exploration: float = Field(
        2.0,
        ge=0,
        le=1e6,
        description="The c in mean + sqrt(c ln t / n), with n of t outcomes on the arm.",
    )


def prepare(settings: BoundSettings, protocol: Protocol) -> Prepared:
    outcome = protocol.outcome
    return Prepared(
        Constants(
            exploration=settings.exploration,
            sd=1.0 if outcome.seen_as == "binary" else outcome.sd or 0.0,
            sign=1.0 if outcome.seen_as == "binary" else outcome.sign,
            counts_pending=float(protocol.guardrails.update_every == 1),
            logs=np.log(np.maximum(np.arange(protocol.size + 1), 1)),
        )
    )


def decide_many(view: ManyView, constants: Constants, advice: ManyAdvice) -> None:
    # Until the probabilities are known, their first row holds how far each run's bounds reach.
    bounds = advice.scores
    reaches = advice.probabilities[0]
    _fill_logs(view.width, view.observed, constants.logs, reaches)
    reaches *= constants.exploration
    if constants.sd != 1:
        sds = constants.sd or outcome_sds(view)
        reaches *= np.where(sds > 0, np.square(sds), np.nan)
    unready = None
    if _fill_bounds(view.width, view.available, view.observed, view.total, reaches, bounds):
        unready = np.isnan(bounds[0])
        np.copyto(bounds, constants.counts_pending * (view.missing - view.allocated), where=unready)
    share_highest(view, advice, bounds)
    if view.explain:
        bounds *= constants.sign if unready is None else np.where(unready, np.nan, constants.sign)


@array_kernel
def _fill_logs(width: Any, observed: Floats, logs: Floats, found: Floats) -> None:
    """The runs have nearly always heard the same number of outcomes, and then share one log."""
    arms = len(width) or len(observed)
    first = observed[:, 0].sum()
    others = 0
    common = logs[min(int(first), len(logs) - 1)]
    for run in range(len(found)):
        outcomes = 0.0
        for k in range(arms):
            outcomes += observed[k, run]
        found[run] = common if outcomes == first else -outcomes - 1
        others += outcomes != first
    for run in range(len(found) if others else 0):
        if found[run] < 0:
            found[run] = logs[min(int(-found[run] - 1), len(logs) - 1)]


@array_kernel
def _fill_bounds(
    width: Any, available: Any, observed: Floats, total: Floats, reaches: Floats, bounds: Floats
) -> int:
    """Return how many runs have NaN for their bounds, since too few outcomes are known."""
    arms = len(width) or len(bounds)
    unready = 0
    for run in range(len(reaches)):
        reach = reaches[run]
        for k in range(arms):
            reach = math.nan if available[k, run] & (observed[k, run] == 0) else reach
        for k in range(arms):
            count = max(observed[k, run], 1.0)
            bounds[k, run] = (total[k, run] + math.sqrt(reach * count)) / count
        unready += math.isnan(reach)
    return unready


def reason(settings: BoundSettings, situation: Situation) -> str:
    if all(score is None for score in situation.scores.values()):
        return "Too few outcomes were known for bounds, so it was sharing out participants evenly."
    outcome = situation.protocol.outcome
    is_reversed = outcome.better == "lower" and outcome.seen_as != "binary"
    return "Here a lower bound is better." if is_reversed else ""


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="ucb",
            summary="Try each arm once, then give the one whose outcomes could most plausibly "
            "be the best.",
            revision=1,
            reads_prior=False,
            settings=BoundSettings,
            prepare=prepare,
            decide_many=decide_many,
            reason=reason,
            score="confidence bound",
            counts_only=True,
            reads_number=False,
            outcomes=("binary", "normal"),
        )
    )
