"""Shadowing: what a policy would have advised at each step of the trial as it really went."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.scenario import Scenario
from trialalloc.simulation.worlds import TAPE, world_of
from trialalloc.text import quoted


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


def shadow(
    design: Design,
    participants: list[tuple[str, str]],
    seed: int,
    details: Sequence[Sequence[float]] = (),
    setting: Scenario | None = None,
) -> Shadow:
    """`details`, if known, are each participant's factor levels and the policy's uniforms.
    `setting` can delay the outcomes."""
    protocol = design.protocol
    if protocol.factors and not details:
        raise InvalidInputError(
            f"{quoted(protocol.name)} has factors, and shadowing does not read them from the file."
        )
    position = {arm: protocol.arm_number(arm) for arm in {arm for arm, _ in participants}}
    tape = [
        (position[arm], protocol.outcome.value(outcome), *(details[k] if details else ()))
        for k, (arm, outcome) in enumerate(participants[: protocol.size])
    ]
    output = Runner(design).run(world_of(protocol, TAPE, tape, setting), seed, 0, 1, trace=True)
    advised = output.advised[: output.arms["allocated"].sum()].tolist()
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
