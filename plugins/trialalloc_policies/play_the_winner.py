"""Cyclic play-the-winner (Robbins, 1952), with Zelen's (1969) switch as an option."""

from typing import NamedTuple

from pydantic import Field

from trialalloc.policy import (
    ALLOCATE,
    OBSERVED,
    Advice,
    Fact,
    Floats,
    Policy,
    Prepared,
    Register,
    Settings,
    Situation,
    View,
    favour_highest,
    hookimpl,
    in_proportion,
    kernel,
)
from trialalloc.protocol import Protocol

# Memory: the latest outcome and its arm, then each arm's successes and outcomes before the switch.
LATEST, LATEST_ARM, TALLIES = range(3)
SUCCESS = 1.0
FAILURE = -1.0


class Constants(NamedTuple):
    switch_after: int


class WinnerSettings(Settings):
    switch_after: int | None = Field(
        None,
        ge=1,
        description="Zelen's switch: after this many participants, give everyone the arm that "
        "did best among them.",
        examples=[50],
    )


def prepare(settings: WinnerSettings, protocol: Protocol) -> Prepared:
    switch_after = settings.switch_after or protocol.size
    return Prepared(Constants(switch_after), memory=TALLIES + 2 * len(protocol.arms))


@kernel
def decide(view: View, advice: Advice) -> int:
    arms = view.arms
    memory = view.memory
    if view.number > view.constants.switch_after:
        for k in range(len(arms)):
            advice.scores[k] = memory[TALLIES + 2 * k] / max(memory[TALLIES + 2 * k + 1], 1)
        return favour_highest(view, advice, advice.scores)
    if memory[LATEST] == 0:
        return in_proportion(view, advice, advice.probabilities)
    arm = int(memory[LATEST_ARM])
    advice.scores[arm] = memory[LATEST] == SUCCESS
    arm += memory[LATEST] == FAILURE
    while arm == len(arms) or not arms[arm].available:
        arm = 0 if arm == len(arms) else arm + 1
    advice.probabilities[arm] = 1
    return ALLOCATE


@kernel
def observe(fact: Fact, constants: Constants, memory: Floats) -> None:
    if fact.kind == OBSERVED:
        memory[LATEST] = SUCCESS if fact.value else FAILURE
        memory[LATEST_ARM] = fact.arm
        if fact.number <= constants.switch_after:
            memory[TALLIES + 2 * fact.arm] += fact.value
            memory[TALLIES + 2 * fact.arm + 1] += 1


def _has_switched(settings: WinnerSettings, situation: Situation) -> bool:
    return situation.number > (settings.switch_after or situation.number)


def score_name(settings: WinnerSettings, situation: Situation) -> str:
    return "rate before switch" if _has_switched(settings, situation) else "latest (1 = success)"


def reason(settings: WinnerSettings, situation: Situation) -> str:
    if _has_switched(settings, situation):
        return (
            "The switch had been made, so it went by the success rates of the first "
            f"{settings.switch_after} participants."
        )
    for arm, latest in situation.scores.items():
        if latest is not None:
            return f"The latest outcome was a {'success' if latest else 'failure'} on {arm}."
    return "No outcome was known yet."


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="play-the-winner",
            summary="Stay with an arm after a success, and move to the next after a failure.",
            revision=1,
            reads_prior=False,
            settings=WinnerSettings,
            prepare=prepare,
            decide=decide,
            observe=observe,
            reason=reason,
            score=score_name,
            symmetric=False,
        )
    )
