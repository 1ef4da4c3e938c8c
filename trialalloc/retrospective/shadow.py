"""Shadowing: what a policy would have advised at each step of the trial as it really went."""

from dataclasses import dataclass

from trialalloc.decision.design import Design
from trialalloc.records.table import Records
from trialalloc.retrospective.methods import Method
from trialalloc.retrospective.tapes import source_for
from trialalloc.simulation.runner import Runner


@dataclass(frozen=True)
class Step:
    number: int
    participant: str  # the id, or else the place among the file's participants
    arm: str
    outcome: str
    probabilities: dict[str, float]  # empty if the policy would have waited


@dataclass(frozen=True)
class Shadow:
    design: str
    policy: str
    agreement: float  # the mean probability given to the recorded arm
    steps: list[Step]  # fewer than were recorded, if the policy would have stopped the trial


def shadow(design: Design, records: Records, seed: int) -> Shadow:
    steps = steps_of(design, records, "shadow", seed)
    agreement = sum(step.probabilities.get(step.arm, 0) for step in steps) / max(len(steps), 1)
    return Shadow(design.protocol.name, design.policy.name, agreement, steps)


def steps_of(design: Design, records: Records, method: Method, seed: int) -> list[Step]:
    """The first run of a replay, participant by participant."""
    protocol, (source, rows) = design.protocol, source_for(records, design.protocol, method)
    run = Runner(design).run(source, seed, 0, 1, advised=True, trace=True)
    assert run.trace is not None
    people = slice(run.enrolled[0]), 0
    columns = (
        rows[run.trace.rows[people]].tolist(),
        run.trace.arms[people].tolist(),
        run.advised.tolist(),
    )
    return [
        Step(
            number,
            records.id_of(row),
            protocol.arms[arm],
            records.outcome_of(row),
            dict(zip(protocol.arms, chances, strict=True)) if any(chances) else {},
        )
        for number, (row, arm, chances) in enumerate(zip(*columns, strict=False), 1)
    ]
