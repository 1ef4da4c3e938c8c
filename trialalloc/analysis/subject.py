"""A trial as the analysis needs it: who had what, with what chances, and how to run it again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialalloc.arrays import Floats, Integers
from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.protocol import Protocol, Tally
from trialalloc.records.ordering import enrolment_order
from trialalloc.records.table import Records, tally_of
from trialalloc.simulation.rerandomisation import Stage, as_rerun
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.tape import blank_tape
from trialalloc.simulation.worlds import RERUN, SHADOW, taped
from trialalloc.text import quoted


@dataclass(frozen=True)
class Subject:
    """The arrays are by participant, in order of enrolment."""

    protocol: Protocol
    arms: Integers
    values: Floats  # as measured; NaN if not known, or not analysed
    chances: Floats | None  # [participant, arm]; all zero for someone allocated elsewhere
    shut_out: bool  # the policy gave no chance to an arm that was available
    notes: list[str]
    stages: list[Stage]
    obstacle: str = ""  # to rerunning them
    stopped_at: int | None = None  # the size at which its own rules ended it early
    selected: int = -1
    # Until its design is known, assume the worst.
    adaptive: bool = True
    steady: bool = False  # everyone had the same chances, but for balancing
    floor: float = 0.0  # that the design keeps under each chance; 1 if its policy needs none

    def run_by(self, stages: list[Stage]) -> "Subject":
        designs, tapes = [s.runner.design for s in stages], [s.world.tape for s in stages]
        adaptive = not all(design.prepared.ignores_outcomes for design in designs)
        policies = {repr((d.protocol.policy, d.protocol.arms, d.protocol.dropped)) for d in designs}
        is_varied = len(policies) > 1 or any(
            len(t.available) or t.rows["fixed"].any() for t in tapes
        )
        floors = (
            1.0 if d.policy.keeps_every_arm or d.prepared.ignores_outcomes else d.rules.floor
            for d in designs
        )
        steady = not (adaptive or is_varied or self.obstacle or self.protocol.stopping)
        return replace(self, stages=stages, adaptive=adaptive, steady=steady, floor=min(floors))

    @property
    def tested(self) -> "Subject":
        """Without anyone allocated after its rules said to stop."""
        return replace(
            self, arms=self.arms[: self.stopped_at], values=self.values[: self.stopped_at]
        )

    @property
    def recorded(self) -> dict[str, Tally]:
        is_normal, arms = self.protocol.outcome.is_normal, enumerate(self.protocol.arms)
        return {arm: tally_of(self.values[self.arms == k], is_normal) for k, arm in arms}

    @property
    def sums(self) -> tuple[Any, Any, Any]:
        """[arm, 1]: known outcomes, their totals as a policy sees them, and any spreads."""
        known, count = ~np.isnan(self.values), len(self.protocol.arms)
        arms, values = self.arms[known], self.protocol.outcome.sign * self.values[known]
        observed, totals = np.bincount(arms, None, count), np.bincount(arms, values, count)
        spreads = np.bincount(arms, (values - (totals / observed.clip(1))[arms]) ** 2, count)
        return (
            observed[:, None],
            totals[:, None],
            spreads[:, None] if self.protocol.outcome.is_normal else None,
        )


def from_records(records: Records, protocol: Protocol) -> Subject:
    """Taking it that `protocol` made them, unamended, with every arm always available."""
    if len(records) > protocol.size:
        raise InvalidInputError(
            f"There are {len(records):,} participants, but the protocol allows {protocol.size:,}."
        )
    design = Design(protocol)
    adaptive = not design.prepared.ignores_outcomes
    is_plain = not (
        adaptive or design.prepared.memory or protocol.guardrails.burn_in or protocol.stopping
    )
    order = (
        np.arange(len(records))
        if is_plain
        else enrolment_order(replace(records, adaptive=adaptive))
    )
    arms, tape, runner = (
        records.arms_in(protocol)[order],
        blank_tape(len(records)),
        Runner(as_rerun(design)),
    )
    tape.rows["arm"], tape.rows["value"] = arms, protocol.outcome.sign * records.values[order]
    if records.times is not None and not is_plain:
        tape.arrivals["time"], tape.rows["delay"] = records.times[order], records.delays[order]
    tape = tape._replace(levels=records.levels_in(protocol)[order])
    subject = Subject(
        protocol=design.protocol,
        arms=arms,
        values=records.values[order],
        chances=None,
        shut_out=False,
        notes=records.notes + _assumed(records) * (not is_plain),
        stages=[],
    ).run_by([Stage(runner, taped(design.protocol, RERUN, tape))])
    if records.probabilities is not None:
        subject = _with_chances(subject, records.probabilities_in(protocol)[order])
    return _followed(subject, records, order)


def _assumed(records: Records) -> list[str]:
    order = ["The file's order was taken as that of enrolment."] * (records.times is None)
    return order + ["Each outcome was taken to be known before the next participant."] * (
        not records.delays.any()
    )


def _with_chances(subject: Subject, chances: Floats) -> Subject:
    after_burn_in = chances[subject.protocol.guardrails.burn_in :, subject.protocol.open_arms]
    shut_out = not (after_burn_in[after_burn_in.any(axis=1)] > 0).all()
    return replace(subject, chances=np.nan_to_num(chances), shut_out=bool(shut_out))


def _followed(subject: Subject, records: Records, order: Integers) -> Subject:
    """With the chances that the protocol gives along the record, provided that it could have."""
    (runner, world), size = subject.stages[0], len(order)
    # One more step shows whether the design would have stopped the trial just here.
    extra = blank_tape(size + 1)
    extra.rows[:size], extra.arrivals["time"] = (
        world.tape.rows,
        np.append(world.tape.arrivals["time"], np.inf),
    )
    levels = np.vstack([world.tape.levels, world.tape.levels[-1:]])
    shadow = taped(subject.protocol, SHADOW, extra._replace(levels=levels))
    output = runner.run(shadow, 0, 0, 1, advice=True)
    chances, run = output.advised[:size], output.runs[0]
    if run.enrolled <= size and run.enrolled < subject.protocol.size:
        stage = Stage(runner, world._replace(size=int(run.enrolled)))
        subject = replace(
            subject, stages=[stage], stopped_at=stage.world.size, selected=int(run.selected)
        )
    if runner.design.prepared.uniforms:
        unchecked = "The policy has draws of its own, so the arms could not be checked against it."
        return replace(subject, notes=[*subject.notes, unchecked])
    if not (possible := chances[np.arange(size), subject.arms][: run.enrolled] > 0).all():
        row = int(possible.argmin())
        who, arm = records.id_of(order[row]), subject.protocol.arms[subject.arms[row]]
        raise InvalidInputError(
            f"This protocol could not have given participant {quoted(who)} the arm {quoted(arm)}. "
            "Check that the trial used it, and followed its looks; and check the order "
            "(--enrolled), the delays (--outcome-date) and --success."
        )
    return subject if subject.chances is not None else _with_chances(subject, chances)
