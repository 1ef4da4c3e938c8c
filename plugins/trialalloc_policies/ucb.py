"""UCB1: give the arm with the highest upper confidence bound."""

import math

import numpy as np
from pydantic import Field

from trialalloc.policy import (
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    Situation,
    View,
    favour_highest,
    hookimpl,
    kernel,
    outcome_sd,
)
from trialalloc.protocol import Protocol

EXPLORATION, SD, SIGN, ONE_BY_ONE, LOGS = range(5)  # the logs are of 0 (as 1), 1, 2, ...


class BoundSettings(Settings):
    exploration: float = Field(
        2.0,
        ge=0,
        le=1e6,
        description="The c in mean + sqrt(c ln t / n), with n of t outcomes on the arm.",
    )


def prepare(settings: BoundSettings, protocol: Protocol) -> Prepared:
    kind = protocol.outcome
    logs = np.log(np.maximum(np.arange(protocol.size), 1))
    return Prepared(
        np.append(
            [
                settings.exploration,
                kind.sd or float(not kind.is_normal),
                kind.sign,
                protocol.guardrails.update_every == 1,
            ],
            logs,
        )
    )


@kernel
def decide(view: View, advice: Advice) -> int:
    arms, bounds, scores, constants = view.arms, advice.probabilities, advice.scores, view.constants
    scale, outcomes, ready = outcome_sd(view, constants[SD]), 0, True
    for k in range(len(arms)):
        outcomes += arms[k].observed
        ready &= (arms[k].observed > 0) | (not arms[k].available)
    if scale == 0 or not ready:
        for k in range(len(arms)):
            bounds[k] = constants[ONE_BY_ONE] * (arms[k].missing - arms[k].allocated)
        return favour_highest(view, advice, bounds)
    reach = constants[EXPLORATION] * constants[LOGS + outcomes] * scale**2
    for k in range(len(arms)):
        observed = max(arms[k].observed, 1)
        bounds[k] = (arms[k].total + math.sqrt(reach * observed)) / observed
    if view.explain:
        for k in range(len(arms)):
            scores[k] = constants[SIGN] * bounds[k]
    return favour_highest(view, advice, bounds)


def reason(settings: BoundSettings, situation: Situation) -> str:
    if all(score is None for score in situation.scores.values()):
        return "Too few outcomes were known for bounds, so it was sharing out participants evenly."
    return "Here a lower bound is better." * (situation.protocol.outcome.better == "lower")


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
            decide=decide,
            reason=reason,
            score="confidence bound",
            counts_only=True,
            outcomes=("binary", "normal"),
        )
    )
