"""Shadowing: what a policy would have advised at each step of the trial as it really went."""

from dataclasses import dataclass

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.protocol.outcomes import FAILURE, MISSING, SUCCESS
from trialalloc.simulation import loop
from trialalloc.simulation.runner import Runner, world_of
from trialalloc.text import quoted

_ON_TAPE = {SUCCESS: loop.SUCCESSES, FAILURE: loop.FAILURES, MISSING: loop.LOST}


@dataclass(frozen=True)
class Step:
    number: int
    arm: str  # as recorded
    outcome: str
    probabilities: dict[str, float]  # as the policy would have had them


@dataclass(frozen=True)
class Shadow:
    design: str
    policy: str
    agreement: float  # the mean probability given to the recorded arm
    steps: list[Step]  # fewer than were recorded, if the policy would have stopped the trial


def shadow(design: Design, participants: list[tuple[str, str]], seed: int) -> Shadow:
    protocol = design.protocol
    if protocol.factors:
        raise InvalidInputError(
            f"{quoted(protocol.name)} has factors, and shadowing does not read them from the file."
        )
    position = {arm: protocol.arm_number(arm) for arm in {arm for arm, _ in participants}}
    tape = [(position[arm], _ON_TAPE[outcome]) for arm, outcome in participants[: protocol.size]]
    world = world_of(protocol, [(0, 0, 0)] * len(protocol.arms), tape=tape)._replace(size=len(tape))
    output = Runner(design).run(world, seed, 0, 1)
    advised = output.advised[: output.tallies.sum()].tolist()
    steps = [
        Step(
            number,
            protocol.arms[position[arm]],
            outcome,
            dict(zip(protocol.arms, row, strict=True)),
        )
        for number, ((arm, outcome), row) in enumerate(zip(participants, advised, strict=False), 1)
    ]
    agreement = sum(step.probabilities[step.arm] for step in steps) / max(len(steps), 1)
    return Shadow(protocol.name, design.policy.name, agreement, steps)
