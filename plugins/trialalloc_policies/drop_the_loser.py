"""Ivanova's urn, which loses a ball on each failure and is refilled by immigration.

The probabilities allow for every number of immigration draws that could come first. How many did
is settled once the arm is known, from the policy's own uniform.
"""

import math
from typing import NamedTuple

from pydantic import Field

from trialalloc.policy import (
    ASSIGNED,
    MISSING,
    Advice,
    Fact,
    Floats,
    Policy,
    Prepared,
    Register,
    Settings,
    View,
    hookimpl,
    in_proportion,
    kernel,
)
from trialalloc.protocol import Protocol

# Memory holds each arm's balls, less the initial ones.
NEGLIGIBLE = 1e-17


class Constants(NamedTuple):
    initial: float
    immigration: float


class UrnSettings(Settings):
    initial: int = Field(1, ge=0, le=1_000_000, description="Balls of each arm to begin with.")
    immigration: int = Field(
        1, ge=1, le=1_000, description="Balls that, when drawn, add one of each arm."
    )


def prepare(settings: UrnSettings, protocol: Protocol) -> Prepared:
    constants = Constants(float(settings.initial), float(settings.immigration))
    return Prepared(constants, memory=len(protocol.arms), uniforms=["immigration"])


@kernel
def decide(view: View, advice: Advice) -> int:
    _, per_ball, immigrants = _draws(view.constants, view.memory, 0.0, math.inf)
    for k in range(len(view.arms)):
        advice.scores[k] = view.constants.initial + view.memory[k]
        advice.probabilities[k] = advice.scores[k] * per_ball + immigrants
    return in_proportion(view, advice, advice.probabilities)


@kernel
def observe(fact: Fact, constants: Constants, memory: Floats) -> None:
    if fact.kind == ASSIGNED:
        balls = constants.initial + memory[fact.arm]
        _, per_ball, immigrants = _draws(constants, memory, balls, math.inf)
        arrived, _, _ = _draws(
            constants, memory, balls, fact.uniforms[0] * (balls * per_ball + immigrants)
        )
        for k in range(len(memory)):
            memory[k] += arrived
        memory[fact.arm] -= 1
    elif fact.kind == MISSING or fact.value:
        memory[fact.arm] += 1


@kernel
def _draws(
    constants: Constants, memory: Floats, balls: float, enough: float
) -> tuple[int, float, float]:
    """Go through 0, 1, 2, ... immigration draws until an arm with `balls` has had more than
    `enough` chance. Returns that number, and the chance so far of drawing one ball that is there
    now, and of drawing any of one arm's new balls."""
    total = constants.immigration + len(memory) * constants.initial
    for k in range(len(memory)):
        total += memory[k]
    arrived = 0
    reached = 1.0
    per_ball = 0.0
    immigrants = 0.0
    while True:
        each = reached / (total + arrived * len(memory))
        per_ball, immigrants = per_ball + each, immigrants + arrived * each
        reached = each * constants.immigration
        if balls * per_ball + immigrants > enough or reached < NEGLIGIBLE:
            return arrived, per_ball, immigrants
        arrived += 1


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="drop-the-loser",
            summary="Draw from an urn, to which a ball returns unless its participant fails; "
            "now and then every arm gains one.",
            revision=1,
            reads_prior=False,
            settings=UrnSettings,
            prepare=prepare,
            decide=decide,
            observe=observe,
            score="balls",
            deterministic=False,
        )
    )
