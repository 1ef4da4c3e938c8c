"""Sobel and Weiss's vector-at-a-time rule, with their inverse-sampling stop."""

import math
from typing import NamedTuple

from pydantic import Field

from trialalloc import InvalidInputError
from trialalloc.policy import (
    STOP,
    WAIT,
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    View,
    favour_highest,
    hookimpl,
    kernel,
)
from trialalloc.protocol import Protocol


class Constants(NamedTuple):
    stop_at: float


class VectorSettings(Settings):
    stop_at: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="Stop, and select the arm, once one ends a round with this many successes.",
        examples=[20],
    )


def prepare(settings: VectorSettings, protocol: Protocol) -> Prepared:
    if (settings.stop_at or 0) * len(protocol.arms) >= protocol.size:
        raise InvalidInputError("stop_at cannot be reached before the trial is full.")
    return Prepared(Constants(float(settings.stop_at or math.inf)))


@kernel
def decide(view: View, advice: Advice) -> int:
    fewest = math.inf
    most = 0
    best = 0
    pending = 0
    for k, arm in enumerate(view.arms):
        advice.scores[k], advice.probabilities[k] = arm.allocated, -arm.allocated
        if arm.available:
            fewest = min(fewest, arm.allocated)
            most = max(most, arm.allocated)
            best = max(best, arm.successes)
            pending = pending + arm.pending
    if fewest < most or best < view.constants.stop_at:
        return favour_highest(view, advice, advice.probabilities)
    if pending:  # another arm may yet draw level, or pass it
        return WAIT
    for k, arm in enumerate(view.arms):
        advice.probabilities[k] = arm.successes
    favour_highest(view, advice, advice.probabilities)
    return STOP


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="vector-at-a-time",
            summary="Give every arm one participant in each round, in a random order.",
            revision=1,
            reads_prior=False,
            settings=VectorSettings,
            prepare=prepare,
            decide=decide,
            score="allocated",
            deterministic=False,
            counts_only=True,
            guardrails=(),  # any would break the rounds
        )
    )
