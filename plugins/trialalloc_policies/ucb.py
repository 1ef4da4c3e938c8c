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
    scales = np.full(1, constants.sd) if constants.sd else outcome_sds(view)
    counts = view.available, view.observed, view.total
    has_none = _fill_bounds(
        view.width, *counts, constants.exploration, constants.logs, scales, advice.scores
    )
    unready = np.isnan(advice.scores[0]) if has_none else None
    if unready is not None:
        fewest_tried = constants.counts_pending * (view.missing - view.allocated)
        np.copyto(advice.scores, fewest_tried, where=unready)
    share_highest(view, advice, advice.scores)
    if view.explain:
        advice.scores[:] = np.where(
            False if unready is None else unready, np.nan, constants.sign * advice.scores
        )


@array_kernel
def _fill_bounds(
    width: Any,
    available: Any,
    observed: Floats,
    total: Floats,
    exploration: float,
    logs: Floats,
    scales: Floats,
    bounds: Floats,
) -> int:
    """Return how many runs have NaN for their bounds, since too few outcomes are known."""
    arms, unready = len(width) or len(bounds), 0
    for run in range(bounds.shape[1]):
        scale, outcomes = scales[min(run, len(scales) - 1)], 0.0
        is_ready = scale > 0
        for k in range(arms):
            outcomes += observed[k, run]
            is_ready &= (observed[k, run] > 0) | (not available[k, run])
        reach = exploration * logs[np.uint64(min(outcomes, len(logs) - 1))] * scale**2
        for k in range(arms):
            count = max(observed[k, run], 1.0)
            bound = (total[k, run] + math.sqrt(reach * count)) / count
            bounds[k, run] = bound if is_ready else math.nan
        unready += not is_ready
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
