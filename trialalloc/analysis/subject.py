"""A trial as the analysis needs it: who had what, with what chances, and how to run it again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.policy import Floats, Integers
from trialalloc.protocol import Protocol, Tally
from trialalloc.records.ordering import enrolment_order
from trialalloc.records.table import Records, tally_of
from trialalloc.simulation.rerandomisation import Stage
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
    shut_out: bool  # an adaptive policy gave no chance to an arm that was available
    adaptive: bool
    floor: float  # that the design keeps under each chance; 1 if its policy needs none
    stages: list[Stage]  # empty if the design cannot be rerun
    obstacle: str  # and why not
    notes: list[str]
    stopped: bool = False  # early, by its own rules
    selected: int = -1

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


def floor_of(design: Design) -> float:
    needs_none = design.policy.keeps_every_arm or design.prepared.ignores_outcomes
    return 1.0 if needs_none else design.rules.floor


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
    arms, tape, runner = records.arms_in(protocol)[order], blank_tape(len(records)), Runner(design)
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
        adaptive=adaptive,
        floor=floor_of(design),
        stages=[Stage(runner, taped(design.protocol, RERUN, tape))],
        obstacle="",
        notes=records.notes + _assumed(records) * (not is_plain),
    )
    if records.probabilities is not None:
        subject = _with_chances(subject, records.probabilities_in(protocol)[order])
    return subject if design.prepared.uniforms else _followed(subject, records, order)


def _assumed(records: Records) -> list[str]:
    order = ["The file's order was taken as that of enrolment."] * (records.times is None)
    return order + ["Each outcome was taken to be known before the next participant."] * (
        not records.delays.any()
    )


def _with_chances(subject: Subject, chances: Floats) -> Subject:
    after_burn_in = chances[subject.protocol.guardrails.burn_in :, subject.protocol.open_arms]
    shut_out = subject.adaptive and not (after_burn_in > 0).all()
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
    if not (possible := chances[np.arange(size), subject.arms] > 0).all():
        row = int(possible.argmin())
        who, arm = records.id_of(order[row]), subject.protocol.arms[subject.arms[row]]
        raise InvalidInputError(
            f"This protocol could not have given participant {quoted(who)} the arm {quoted(arm)}. "
            "Check that it is the one that the trial used; and check the order (--enrolled), the "
            "delays (--outcome-date) and --success."
        )
    if run.enrolled == size < subject.protocol.size:
        subject = replace(subject, stopped=True, selected=int(run.selected))
    return subject if subject.chances is not None else _with_chances(subject, chances)
