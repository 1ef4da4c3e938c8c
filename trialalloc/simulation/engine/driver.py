"""Many runs of one design, each moved on by one arrival at a time:

    arrive -> hear outcomes -> look -> policy -> guardrails -> draw -> enrol

The driver is plain Python, since the cost of each call is shared among the runs.
"""

import math
from functools import cached_property

import numpy as np

from trialalloc.arrays import Bools, Floats, Integers
from trialalloc.compiled import Bound
from trialalloc.decision.design import Design
from trialalloc.decision.looks import Gathered, Standing
from trialalloc.decision.revisions import next_look
from trialalloc.decision.step import OBSERVED, PENDING, SUMS, Step
from trialalloc.errors import PolicyError
from trialalloc.policy import STOP, WAIT
from trialalloc.protocol.looks import ENDINGS, GO_ON
from trialalloc.protocol.ranked import Followed
from trialalloc.protocol.stopping import NEVER
from trialalloc.simulation.engine import stages
from trialalloc.simulation.engine.batches import Batches
from trialalloc.simulation.engine.follow_up import EventCalendar, Timeline, values_by
from trialalloc.simulation.engine.grouping import place_in_groups
from trialalloc.simulation.engine.looking import EarlierLooks, Moment
from trialalloc.simulation.engine.pending import awaiting_room
from trialalloc.simulation.engine.people import People, Trace
from trialalloc.simulation.engine.tallies import Tallies
from trialalloc.text import quoted
lazy from trialalloc.simulation.engine.source import Source

# How a run ends, beyond a look's endings.
FULL = len(ENDINGS)
BY_POLICY = len(ENDINGS) + 1


class Runs:
    """Arrays are by run. Call `next_decision` and `enrol` in turn, and then `close`."""

    def __init__(
        self,
        design: Design,
        source: Source,
        streams: Integers,
        scratch: Floats | None = None,
        *,
        advised: bool = False,
        trace: bool = False,
    ) -> None:
        """`advised` and `trace` say whether to keep the attributes of those names."""
        count = len(streams)
        arms = len(design.protocol.arms)
        self.design = design
        self.source = source
        self.streams = streams
        self.arrival = 0
        self.ending = np.full(count, GO_ON)
        self.enrolling = np.ones(count, np.bool_)
        self.selected = np.full(count, -1)
        self.superior = np.zeros((arms, count), np.bool_)  # by a look
        self.worst = np.zeros((arms, count), np.bool_)
        self.latest_look: Gathered | None = None  # It is kept only for a single run.
        self.turned_away = np.zeros(count, np.int64)
        self.guessed = np.zeros(count)  # the sum of the likeliest arm's chances
        self.looked_at = np.zeros(count, np.int64)  # the outcomes that the last look had
        self.open_arms: Bools = np.repeat(np.array(design.protocol.open_arms)[:, None], count, 1)
        # If outcomes are followed, this is the time at which each run is analysed.
        self.cut_off = np.full(count, math.inf)
        self._followed = design.protocol.followed if source.takes_last_look else None
        self._offered = self.open_arms  # the same, less those that have yet to open
        self.advised = np.zeros((source.longest if advised else 0, arms))  # added over the runs
        self.is_settled = False  # This arrival's arm was not the policy's to choose.

        self._counts_places = design.strata > 1 or source.sets_aside

        self.people = People(design, count)
        self.tallies = Tallies(design, source, count)
        self.batches = Batches(design, count) if design.rules.update_every > 1 else None
        counts = self.tallies.counts if self.batches is None else self.batches.counts
        final = None if self.batches is None else self.batches.final
        self.step = Step(
            design,
            count,
            counts=counts,
            final=final,
            people=self.people,
            counts_places=self._counts_places,
            observed_row=self.tallies.observed_row,
            scratch=scratch,
        )
        has_trace = trace or design.needs_history or self._followed
        self.trace = Trace(self.people, source.longest, source) if has_trace else None
        self._earlier = None
        if self.trace and design.needs_history:
            self._earlier = EarlierLooks(self.trace, count, source, design.protocol.followed)
        self.arrivals = source.arrivals(self)
        self._calendar = None
        self.awaited = None
        if self._followed and not design.adapts and (times := source.arrival_times()) is not None:
            self._calendar = EventCalendar(self._followed, self.people, times)
        else:
            self.awaited = awaiting_room(self.arrivals, self.people, not self.tallies.needs_details)
        self.tallies.serve(
            self.step, self.people, self.awaited.heard if self.awaited else self.people
        )
        drawing = self.step.final, streams, self.people.number, self.enrolling, self.people.arms
        self._draw = Bound(stages.draw_arms, self.step.width, *drawing)
        self._next_look = 0  # No run can be due for one with fewer outcomes than this.

    @property
    def enrolled(self) -> Integers:
        return self.people.number - 1

    def next_decision(self) -> bool:
        """Bring on the next arrival, and draw their arm. Return False once every run has ended."""
        if self.arrival >= self.arrivals.soonest_full:
            self._end(self.enrolled >= self.arrivals.sizes, FULL)
        self.arrival += 1
        if not self.arrivals.arrive(self.arrival):
            self._end(self.enrolling, FULL)
        if not self.enrolling.any():
            return False
        if self._calendar:
            self.tallies.progress[:] += self._calendar.new_at(self.arrival)
        self._hear(self.arrivals.time)
        if self.arrivals.may_look:
            self._look(self.enrolling, self.arrivals.time)
        if self._followed and self._followed.events:
            has_enough = self.enrolling & (self.tallies.progress >= self._followed.events)
            np.copyto(self.cut_off, self.arrivals.time, where=has_enough)
            self._end(has_enough, FULL)
        self._offered = self._on_offer()
        self.arrivals.describe()
        self.tallies.turn_to(self.people.strata)
        self.is_settled = self.arrivals.settle()
        if not self.is_settled:
            self._decide()
        elif self.batches and self.arrivals.is_from_elsewhere:
            self.batches.cut_short(self.people.strata)
        return True

    def enrol(self) -> None:
        """Count in each run's participant, if it has one, and hear or await their outcome."""
        self.arrivals.treat()
        if self.trace or self.tallies.has_groups:
            place_in_groups(self.people, self.source, self.open_arms, self._offered)
        if self.trace:
            self.trace.note()
        is_counted = not self.arrivals.is_set_aside
        self.tallies.assign(is_counted)
        if self._calendar:
            self._calendar.add(self.arrival)
        elif self.awaited:
            self.awaited.add(self.arrivals.due)
        else:
            self.tallies.hear()
        self.tallies.enrol(self.guessed, is_counted)

    def close(self) -> None:
        """Hear the last outcomes, and take any look that they make due."""
        if self._followed:
            self._follow_up(self._followed)
            return
        self._hear(math.inf)
        if self.source.takes_last_look:
            self._look(self.ending == FULL, math.inf)

    def _follow_up(self, outcome: Followed) -> None:
        """Go on from one look's event to the next, now that nobody else is to come."""
        assert self.trace is not None
        protocol = self.design.protocol
        timeline = Timeline(outcome, self.trace, self.enrolled, self.source.follow_up)
        while (going := self.cut_off == math.inf).any():
            needed = np.full(len(going), outcome.events or NEVER)
            if protocol.stopping:
                revision = self.design.rules_revision
                needed = np.minimum(needed, next_look(protocol, revision, self.looked_at))
            times = timeline.time_of(needed)
            progress = self.tallies.progress
            progress[:] = timeline.events_by(times)
            is_last = (times >= timeline.end) | (progress >= protocol.last_look)
            if protocol.stopping:
                is_due = ~is_last | protocol.has_superiority_rule
                self._take_looks(np.flatnonzero(going & is_due), times, is_last)
            np.copyto(self.cut_off, times, where=going & is_last)

    @cached_property
    def known_values(self) -> Floats:
        """[participant, run], as the finished runs are analysed. It needs their `trace`."""
        assert self.trace is not None
        rows = max(int(self.enrolled.max()), 1)
        if self._followed:
            ends = self.enrolled, self.cut_off, self.cut_off
            return values_by(self._followed, self.trace, np.arange(len(self.ending)), rows, *ends)
        return np.where(np.arange(rows)[:, None] < self.enrolled, self.trace.values[:rows], np.nan)

    def _on_offer(self) -> Bools:
        protocol = self.design.protocol
        return (
            protocol.on_offer(self.open_arms, self.enrolled) if protocol.opens else self.open_arms
        )

    def _hear(self, time: float | Floats) -> None:
        while self.awaited and self.awaited.take_due(time):
            self.tallies.hear()

    def _look(self, among: Bools, time: float | Floats) -> None:
        """The rules take effect at once."""
        protocol = self.design.protocol
        if protocol.stopping is None or self.arrival <= self._next_look:
            return
        revision = self.design.rules_revision
        needed = next_look(protocol, revision, self.looked_at)
        runs = np.flatnonzero(among & (self.tallies.progress >= needed))
        if len(runs):
            self._take_looks(runs, time)
            needed[runs] = next_look(protocol, revision, self.looked_at[runs])
        self._next_look = needed.min()

    def _take_looks(
        self, runs: Integers, time: float | Floats, is_last: Bools | None = None
    ) -> None:
        for alike in self._earlier.alike(runs) if self._earlier else [runs]:
            last = False if is_last is None else is_last[alike]
            self._follow(alike, self._gather(alike, time, self.tallies.progress, last))
        if self._followed:
            has_ended = ~np.isin(self.ending, (GO_ON, FULL))
            np.copyto(self.cut_off, time, where=has_ended & (self.cut_off == math.inf))

    def last_evidence(self, reported: int) -> Gathered:
        """Return what a last look is given, in one run that has ended with so many outcomes."""
        if self._earlier and self.looked_at[0] >= reported:
            self._earlier.taken -= 1
        return self._gather(np.zeros(1, np.int64), math.inf, np.array([reported]), is_last=True)

    def _gather(
        self,
        runs: Integers,
        time: float | Floats,
        reported: Integers,
        is_last: bool | Bools = False,
    ) -> Gathered:
        offered = self._on_offer()
        past = None
        if self._earlier:
            times = np.zeros(len(self.ending)) + time
            # Once enrolment is over, there is no arrival to tell the time.
            clocks = np.where(self.enrolling, self.arrivals.clock, times)
            past = self._earlier.add(runs, Moment(times, clocks, self.enrolled, reported, offered))
        counts = self.tallies.compared(runs)
        are_to_come = (self.open_arms & ~offered)[:, runs].sum(axis=0) > 0
        pending = self.tallies.pooled(runs)[PENDING]
        standing = Standing(offered[:, runs], reported[runs], pending, are_to_come)
        known = counts[:, OBSERVED], counts[:, SUMS:], standing
        return Gathered(self.design.protocol, *known, past, is_last)

    def _follow(self, runs: Integers, evidence: Gathered) -> None:
        found = evidence.judged()
        self.latest_look = evidence if len(self.ending) == 1 else None
        self.superior[:, runs] = found.superior.T
        if found.worst is not None:
            self.worst[:, runs] = found.worst.T
        self.looked_at[runs] = evidence.reported[-1]
        self.selected[runs] = found.winners
        self.open_arms[:, runs] &= found.kept.T | ~evidence.available
        has_ended = found.endings != GO_ON
        self.ending[runs[has_ended]] = found.endings[has_ended]
        self.enrolling[runs[has_ended]] = False

    def _decide(self) -> None:
        step = self.step
        protocol = self.design.protocol
        if protocol.stopping or protocol.opens or self.source.restricts or self.arrival == 1:
            step.available[:] = self.arrivals.offered(self._offered)
        step.deciding[:] = self.enrolling
        if protocol.followed and self.design.adapts:
            self.tallies.presume_follow_up(self.arrivals.clock)
        if self._counts_places:
            step.number[:] = self.tallies.places()
        if self.arrivals.is_set_aside:
            if self.batches:
                self.batches.cut_short(self.people.strata)
            step.final[:] = self.design.shares_among(step.available)
            step.is_plain = True
        elif self.batches is None or self.batches.prepare(step, self.tallies, self.people.strata):
            step.decide()
        self._draw()
        waiting = None if step.is_plain else self._follow_signals()
        self.arrivals.overrule()
        if len(self.advised):
            stages.add_advice(
                step.final,
                self.people.number,
                self.people.arms,
                self._were_advised(waiting),
                self.advised,
            )

    def _were_advised(self, waiting: Bools | None) -> Bools:
        return self.enrolling if waiting is None else self.enrolling & ~waiting

    def _follow_signals(self) -> Bools:
        """Return the runs that turn this arrival away."""
        signals = self.step.advice.signals
        arms = self.people.arms
        stopping = self.step.deciding & (signals == STOP)
        waiting: Bools = self.step.deciding & (signals == WAIT)
        if (waiting & (self.tallies.reported == self.enrolled)).any():
            name = quoted(self.design.policy.name)
            raise PolicyError(f"The policy {name} waits although no outcome is pending.")
        if self.batches:
            self.batches.forget(waiting)
        self.selected[stopping] = arms[stopping]
        self._end(stopping, BY_POLICY)
        self.turned_away += waiting
        arms[stopping | waiting] = -1
        return waiting

    def _end(self, runs: Bools, ending: int) -> None:
        self.ending[runs & self.enrolling] = ending
        self.enrolling &= ~runs

    def inherit(self, earlier: Runs) -> None:
        """Carry on from an earlier stage of a rerun, whose arms the source will give again."""
        was_cut_short = earlier.ending == FULL
        self.ending[:] = np.where(was_cut_short, GO_ON, earlier.ending)
        self.enrolling[:] = self.ending == GO_ON
        self.selected[:] = earlier.selected
        self.looked_at[:] = earlier.looked_at
        never_open = ~np.array(earlier.design.protocol.open_arms)[:, None]
        self.open_arms[: len(never_open)] &= earlier.open_arms | never_open
        self.step.available[:] = self.open_arms
        if self.batches and earlier.batches and self.design is earlier.design:
            self.batches.inherit(earlier.batches, slice(None))

    def branched(self, parents: Integers) -> Runs:
        """Return copies of these runs as they stand, each as often as `parents` names it."""
        source = self.source.among(parents)
        new = Runs(self.design, source, self.streams[parents], self._scratch_of(parents))
        for name in ("ending", "enrolling", "selected", "turned_away", "looked_at", "open_arms"):
            getattr(new, name)[:] = getattr(self, name)[..., parents]
        new.step.available[:] = self.step.available[:, parents]
        new._offered = self._offered[:, parents]
        new.arrival = self.arrival
        new.arrivals.arrive(self.arrival)
        for part in ("people", "tallies", "batches", "arrivals", "awaited"):
            if own := getattr(self, part):
                getattr(new, part).inherit(own, parents)
        return new

    def _scratch_of(self, parents: Integers) -> Floats:
        scratch = self.step.scratch
        return scratch[parents] if self.design.prepared.scratch_follows_trial else scratch
