"""Participants from a tape of real ones. Each class is one way of using it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from trialalloc.arrays import Bools, Floats, Integers
from trialalloc.compiled import array_kernel
from trialalloc.protocol import Protocol
from trialalloc.protocol.ranked import Followed
from trialalloc.simulation.engine.driver import Runs
from trialalloc.simulation.engine.source import Arrivals, Source
from trialalloc.simulation.engine.streams import KEEP, OUTCOME, SHUFFLE, uniform
from trialalloc.simulation.engine.tape import Tape
from trialalloc.statistics.spreads import Spreads


@dataclass(frozen=True, eq=False, kw_only=True)
class Recorded(Source):
    tape: Tape
    arms: int
    # If the tape is several laid end to end: how many, and which of them each run reads.
    copies: int = 1
    owners: Integers | None = None
    followed: Followed | None = None
    has_rows = True

    @classmethod
    def of(cls, protocol: Protocol, tape: Tape) -> Self:
        size = min(protocol.size, len(tape.rows))
        return cls(size=size, tape=tape, arms=len(protocol.arms), followed=protocol.followed)

    @cached_property
    def is_delayed(self) -> bool:
        return bool(self.tape.rows["delay"].any() or self.followed)

    @cached_property
    def is_in_step(self) -> bool:
        delays = self.tape.rows["delay"]
        return bool((delays == delays[:1]).all()) and self.shares_times

    @cached_property
    def shares_times(self) -> bool:
        times = self.tape.arrivals["time"].reshape(self.copies, -1)
        return bool((times == times[0]).all())

    @cached_property
    def loses_some(self) -> bool:
        return bool(np.isnan(self.tape.rows["value"]).any())

    def true_means(self) -> Floats:
        rows = self.tape.rows
        is_known = ~np.isnan(rows["value"])
        by_arm = [rows["value"][is_known & (rows["arm"] == k)] for k in range(self.arms)]
        if outcome := self.followed:
            return outcome.flip(np.array([outcome.mean_of(outcome.flip(own)) for own in by_arm]))
        return np.array([own.mean() for own in by_arm])

    def null(self, control: int) -> Resamples:
        tape = self.tape
        donors = tape.order[tape.rows["arm"][tape.order] == control]
        spans = np.tile([0, len(donors)], (self.arms, 1))
        return Resamples(
            size=self.size,
            tape=tape._replace(order=donors),
            arms=self.arms,
            spans=spans,
            followed=self.followed,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Queues(Recorded):
    """Each participant has the outcome of a donor on their arm, taken at random, once."""

    spans: Integers  # for each arm, where its donors begin in the tape's order, and how many
    replaces: ClassVar[bool] = False

    @classmethod
    def of(cls, protocol: Protocol, tape: Tape) -> Self:
        """The tape's order must hold each arm's rows together."""
        donors = np.bincount(tape.rows["arm"], minlength=len(protocol.arms))
        spans = np.column_stack([donors.cumsum() - donors, donors])
        return cls(
            size=protocol.size,
            tape=tape,
            arms=len(protocol.arms),
            spans=spans,
            followed=protocol.followed,
        )

    def arrivals(self, runs: Runs) -> Arrivals:
        return _Donated(self, runs)


class Resamples(Queues):
    """The same, with replacement."""

    replaces = True


class Stream(Recorded):
    """The recorded participants arrive, and only those who had the chosen arm are enrolled."""

    def arrivals(self, runs: Runs) -> Arrivals:
        return _Sifted(self, runs)

    @property
    def loses_some(self) -> bool:
        return True

    def null(self, control: int) -> Resamples:
        """It goes at the pace of those who would be enrolled."""
        null = super().null(control)
        arrivals = self.tape.arrivals
        places = np.linspace(0, len(arrivals) - 1, self.size).astype(np.int64)
        tape = null.tape._replace(arrivals=arrivals[places], levels=self.tape.levels[:0])
        return replace(null, tape=tape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rerun(Recorded):
    """The recorded participants get the chosen arm, and their recorded outcome whatever it is."""

    takes_last_look = False
    earlier: Integers | None = None  # [participant, run]: the arms that an earlier stage gave
    sizes: Integers | None = None  # for each copy, if they differ
    spreads: Spreads | None = None  # With these, an outcome has the spread of its chosen arm.

    def arrivals(self, runs: Runs) -> Arrivals:
        return InOrder(self, runs)

    @cached_property
    def is_in_step(self) -> bool:
        delays = self.tape.rows["delay"].reshape(self.copies, -1)
        return bool((delays == delays[0]).all()) and self.shares_times

    @property
    def restricts(self) -> bool:
        return len(self.tape.available) > 0

    @cached_property
    def sets_aside(self) -> bool:
        return bool(self.tape.rows["aside"].any())

    @property
    def groups(self) -> Integers | None:
        return self.tape.groups if len(self.tape.groups) else None

    def among(self, parents: Integers) -> Self:
        return self if self.earlier is None else replace(self, earlier=self.earlier[:, parents])


class Shadow(Rerun):
    """The recorded participants get their recorded arm, whatever is chosen."""

    takes_last_look = True

    def arrivals(self, runs: Runs) -> Arrivals:
        return _Shadowed(self, runs)


class _FromTape(Arrivals):
    source: Recorded

    def __init__(self, source: Recorded, runs: Runs) -> None:
        super().__init__(source, runs)
        tape = source.tape
        owners = 0 if source.owners is None else source.owners
        self._length = len(tape.arrivals) // source.copies
        self._first_rows = owners * (len(tape.rows) // source.copies)
        self._first_arrivals = 0 if source.shares_times else owners * self._length
        self._notes_times = not source.is_in_step or runs.trace is not None
        self._notes_times |= runs.design.protocol.followed is not None
        self._notes_times |= source.groups is not None  # That notes the rows too.
        self._times = tape.arrivals["time"].copy()
        self._arms, self._values, self._delays = (
            tape.rows[name].copy() for name in ("arm", "value", "delay")
        )
        self._place = 0  # of the arrival, from 0
        self._rows: Any = 0  # of the whole tape: one, or one for each run

    def arrive(self, arrival: int) -> bool:
        if arrival > self._length:
            return False
        self._place = arrival - 1
        self._rows = self._first_rows + self._place
        self.time = self._times[self._first_arrivals + self._place]
        return True

    @property
    def clock(self) -> Any:
        calendar = self.source.tape.clock
        return calendar[self._first_arrivals + self._place] if len(calendar) else self.time

    def fill_levels(self) -> None:
        if len(levels := self.source.tape.levels):
            self.people.levels[:] = np.atleast_2d(levels[self._rows]).T
        else:
            super().fill_levels()

    def fill_covariates(self) -> None:
        if len(covariates := self.source.tape.covariates):
            self.people.covariates[:] = np.atleast_2d(covariates[self._rows]).T

    def fill_policy_uniforms(self) -> None:
        if len(uniforms := self.source.tape.uniforms):
            self.people.uniforms[:] = np.atleast_2d(uniforms[self._rows]).T
        else:
            super().fill_policy_uniforms()

    def treat(self) -> None:
        self.people.values[:] = self._values[self._rows]
        delay = self._delays[self._place_in_step if self.source.is_in_step else self._rows]
        if self._notes_times:
            self.people.rows[:] = self._rows
            self.note_times(delay)
        else:
            self.due = self.time + delay

    @property
    def _place_in_step(self) -> int:
        """A row whose delay is that of every run's participant."""
        return 0


class _Donated(_FromTape):
    source: Queues

    def __init__(self, source: Queues, runs: Runs) -> None:
        super().__init__(source, runs)
        shuffles = 1 if source.replaces else len(self.streams)
        self._orders = np.tile(source.tape.order.astype(np.int32), (shuffles, 1))
        self._taken = np.zeros((len(self.streams), source.arms), np.int64)

    def treat(self) -> None:
        people = self.people
        source = self.source
        chance = self.streams, people.number
        _find_donors(
            source.spans,
            source.replaces,
            people.arms,
            *chance,
            self._orders,
            self._taken,
            people.rows,
        )
        self._rows = people.rows + self._first_rows
        super().treat()


class _Sifted(_FromTape):
    def __init__(self, source: Stream, runs: Runs) -> None:
        super().__init__(source, runs)
        self._orders = np.tile(source.tape.order.astype(np.int32), (len(self.streams), 1))
        self._keeps = source.tape.rows["keep"].copy()

    def arrive(self, arrival: int) -> bool:
        if not super().arrive(arrival):
            return False
        tied = self.source.tape.arrivals["tied"][self._place]
        _shuffle_in(arrival, tied, self.streams, self._orders, self.people.rows)
        self._rows = self.people.rows + self._first_rows
        return True

    def overrule(self) -> None:
        _sift(self._place + 1, self.streams, self._rows, self._arms, self._keeps, self.people.arms)


class InOrder(_FromTape):
    source: Rerun

    def __init__(self, source: Rerun, runs: Runs) -> None:
        super().__init__(source, runs)
        self._resumed = 0 if source.earlier is None else len(source.earlier)
        self._fixed = source.tape.rows["fixed"][: self._length].tolist()
        self._aside = source.tape.rows["aside"][: self._length].tolist()
        self.given = np.full((source.size, len(self.streams)), -1, np.int8)  # each one's arm
        if source.sizes is not None:
            self.sizes = source.sizes[source.owners]
            self.soonest_full = int(source.sizes.min())

    def arrive(self, arrival: int) -> bool:
        self.may_look = arrival > self._resumed
        self.is_set_aside = arrival <= self._length and self._aside[arrival - 1]
        return super().arrive(arrival)

    def settle(self) -> bool:
        is_fixed = self._fixed[self._place]
        earlier = self.source.earlier
        self.is_from_elsewhere = is_fixed and self._place >= self._resumed
        if is_fixed:  # An entered arm may have been corrected since an earlier stage.
            self._give(self._arms[self._rows])
        elif earlier is not None and self._place < self._resumed:
            self._give(earlier[self._place])
        return bool(is_fixed or self._place < self._resumed)

    def offered(self, open_arms: Bools) -> Bools:
        """If a rerun's looks have dropped every arm that this person could have, offer the rest."""
        if not self.source.restricts:
            return open_arms
        offered = open_arms & self.source.tape.available[self._place][:, None]
        return np.where(offered.any(axis=0), offered, open_arms)

    def treat(self) -> None:
        super().treat()
        if self._place >= len(self.given):  # It is past them only if the policy has waited.
            return
        self.given[self._place] = self.people.arms
        if spreads := self.source.spreads:
            owners = 0 if self.source.owners is None else self.source.owners
            self.people.values += spreads.shifts(self._place, self.people.arms, owners)

    def inherit(self, other: Arrivals, parents: Integers) -> None:
        assert isinstance(other, InOrder)
        self.given[:] = other.given[:, parents]
        self.is_set_aside = other.is_set_aside

    def _give(self, arms: Any) -> None:
        self.people.arms[:] = np.where(self.enrolling, arms, -1)

    @property
    def _place_in_step(self) -> int:
        return self._place


class _Shadowed(InOrder):
    def overrule(self) -> None:
        self._give(self._arms[self._rows])


@array_kernel
def _find_donors(
    spans: Integers,
    replaces: bool,
    arms: Integers,
    streams: Integers,
    number: Integers,
    orders: Any,
    taken: Integers,
    rows: Integers,
) -> None:
    for run in range(len(arms)):
        arm = arms[run]
        if arm < 0:
            continue
        share = uniform(streams[run], number[run], OUTCOME)
        first, left = spans[arm, 0] + taken[run, arm], spans[arm, 1] - taken[run, arm]
        if replaces:
            rows[run] = orders[0, first + int(share * left)]
        else:
            rows[run] = _take(orders[run], first, left, share)
            taken[run, arm] += 1


@array_kernel
def _shuffle_in(arrival: int, tied: int, streams: Integers, orders: Any, rows: Integers) -> None:
    for run in range(len(streams)):
        rows[run] = _take(orders[run], arrival - 1, tied, uniform(streams[run], arrival, SHUFFLE))


@array_kernel
def _take(order: Any, place: int, among: int, share: float) -> int:
    """One step of a shuffle: a row from the `among` at `place` and after, swapped into `place`."""
    other = place + int(share * among)
    order[place], order[other] = order[other], order[place]
    return int(order[place])


@array_kernel
def _sift(
    arrival: int, streams: Integers, rows: Integers, had: Integers, keeps: Floats, arms: Integers
) -> None:
    for run in range(len(arms)):
        is_kept = uniform(streams[run], arrival, KEEP) < keeps[rows[run]]
        arms[run] = arms[run] if is_kept and had[rows[run]] == arms[run] else -1
