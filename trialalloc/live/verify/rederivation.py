"""Goes through a trial's events again, checking each draw and deriving each decision afresh."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret, number_in
from trialalloc.live.dates import moment_of
from trialalloc.live.decisions.decider import Decider, arm_of
from trialalloc.live.decisions.draws import code_for, deciding_uniform, policy_uniforms
from trialalloc.live.decisions.fact_log import FactLog
from trialalloc.live.decisions.listed import next_entry, uniform_for
from trialalloc.live.decisions.look import findings
from trialalloc.live.decisions.supply import draw_pack, has_every_arm, needed_until, pack_uniform
from trialalloc.live.events.allocations import (
    Allocated,
    Enrolment,
    Entered,
    EntryCorrected,
    Provenance,
    Stopped,
)
from trialalloc.live.events.base import EventData, data_of
from trialalloc.live.events.fold import Fold
from trialalloc.live.events.lists import ListLoaded
from trialalloc.live.events.looks import Decided, Looked
from trialalloc.live.events.packs import PackGiven
from trialalloc.live.events.protocols import Terms
from trialalloc.live.events.sites import Capped
from trialalloc.live.state.memory import Memory
from trialalloc.live.state.participant import Participant
from trialalloc.live.state.protocol_version import ProtocolVersion
from trialalloc.policy import ALLOCATE, STOP
from trialalloc.remedies import in_plain_words
from trialalloc.text import fold, quoted

# Another CPU, or another state of a cache, may round differently.
PROBABILITY_TOLERANCE = 1e-9
SCORE_TOLERANCE = 1e-5
LONGEST_DECISION = timedelta(hours=1)

Report = Callable[[str, str, str], None]  # a check, a place, and a problem that could unblind


class Rederivation:
    _version: ProtocolVersion  # This is the one in force.

    def __init__(self, secret: Secret | None, report: Report) -> None:
        self.fold = Fold()
        self.decisions = 0
        self.memory_is_stored = False
        self.decider: Decider | None = None
        self.why_not_derived: list[str] = []
        self._secret = secret
        self._report = report
        self._why_no_decider = ""
        self._loads: list[Event] = []  # of a ready-made list
        self._unseen: dict[str, Participant] = {}  # changes that policy memory has yet to take in
        self._facts: FactLog | None = None  # kept from the first correction on

    def add(self, event: Event) -> None:
        data = data_of(event)
        if isinstance(data, Allocated | Stopped):
            self.decisions += 1
            self._check_draw(event, data)
            self._catch_up()
            self._check_preconditions(event, data)
            self._check_derivation(event, data)
            if isinstance(data, Allocated):
                self._check_site_work(event, data)
        elif isinstance(data, PackGiven) and data.pack_draw:
            taker = self.fold.people[fold(data.participant)]
            self._check_pack(event, data, taker.present_factors, taker.arm)
        elif isinstance(data, Capped):
            where = data.where.items()
            if data.allocated != sum(where <= p.factors.items() for p in self.fold.people.values()):
                self._fail("derivation", event, "it miscounts those who are under its cap")
        elif isinstance(data, ListLoaded):
            self._loads.append(event)
        elif isinstance(data, Looked | Decided):
            self._check_look(event, data)
        elif isinstance(data, Terms):
            self._adopt(event)
        person, rewrites = self.fold.add(event, data)
        if person:
            self._unseen[person.key] = person
            if isinstance(data, Enrolment | EntryCorrected):
                self._check_code(event, data, person)
        if rewrites:
            self.memory_is_stored = False
        elif isinstance(data, Allocated | Stopped):
            self._catch_up()

    def remembers(self, memory: Memory) -> bool:
        """Whether a live trial would have stored this as its policy's memory."""
        if self.decider is None or not self.memory_is_stored:
            return False
        return self.decider.remembers(memory, PROBABILITY_TOLERANCE)

    def _adopt(self, event: Event) -> None:
        version = ProtocolVersion.of(event)
        if allocated := self.fold.state.allocated:
            terms = version.protocol, version.rules_revision, allocated
            if version.balances_after != self._version.balances_after_amendment(*terms):
                self._fail("derivation", event, "it restarts balancing at the wrong place")
        self._version = version
        self._provenance = vars(Provenance.of(version))
        self.decider = self._facts = None
        if min(version.policy_revision, version.rules_revision) < 1:
            self._fail("derivation", event, "it names a revision that cannot exist")
        try:
            self.decider = Decider(version.design(), version.balances_after)
        except PolicyError as error:
            self._why_no_decider = error.worded(in_plain_words)
        except InvalidInputError as error:
            refusal = error.worded(in_plain_words)
            self._fail("derivation", event, f"its policy refuses its protocol: {refusal}")

    def _catch_up(self) -> None:
        if self.decider and self.decider.has_memory:
            if self._facts is None and not self.memory_is_stored and self.fold.people:
                self._facts = self.decider.new_log()
                self._unseen.update(self.fold.people)
            if self._facts is not None:
                for person in self._unseen.values():
                    self._facts.replace(person.number, self.decider.facts_of(person))
            if self._facts is not None and not self.memory_is_stored:
                self.decider.hear_again(self._facts)
            elif self._unseen:
                self.decider.catch_up(self._unseen.values())
            self.memory_is_stored = True
        self._unseen.clear()

    def _check_look(self, event: Event, data: Looked | Decided) -> None:
        protocol = self._version.protocol
        state = self.fold.state
        expected: dict[str, Any] = {}
        if isinstance(data, Decided):
            expected = {"accepted": data.accepted, **(state.advice or {})}
        elif state.is_look_due(protocol):
            # What is known of a revision's faults depends on the release, and decides nothing.
            self._check_time(event, data.time)
            found = findings(protocol, state, self.fold.groups, data.time)
            expected = replace(found, faults=data.faults).stored()
        if not _agree(event.data, expected, PROBABILITY_TOLERANCE):
            self._fail("derivation", event, "it does not follow from the stopping rules")

    def _check_time(self, event: Event, time: str | None) -> None:
        is_near = time is not None and abs(moment_of(time) - event.time) < LONGEST_DECISION
        if is_near != bool(self._version.protocol.followed):
            self._fail("derivation", event, "it does not count exposure up to its own time")

    def _check_code(self, event: Event, data: EventData, person: Participant) -> None:
        secret = self._secret
        if secret is None:
            return
        # A corrected entry keeps its code's number, as does someone taken back after a restore.
        is_recovered = isinstance(data, Entered) and data.recovered
        keeps_number = is_recovered or isinstance(data, EntryCorrected)
        number = (number_in(person.code) or 0) if keeps_number else person.number
        bound_to = person.participant, person.arm, person.factors
        if person.code != code_for(secret, self.fold.state, number, *bound_to):
            self._fail("draws", event, "its code does not follow from the secret")
        drawn = data.policy_uniforms if isinstance(data, Entered) else None
        if drawn and drawn != policy_uniforms(secret, drawn, number):
            self._fail("draws", event, "its random number does not follow from the secret")

    def _check_draw(self, event: Event, data: Allocated | Stopped) -> None:
        decision = data.decision
        if arm_of(decision) != data.arm:
            self._fail("draws", event, "the arm is not the one that its random number selects")
        if secret := self._secret:
            state = self.fold.state
            uniform = deciding_uniform(secret, state, stops=isinstance(data, Stopped))
            if isinstance(data, Allocated) and data.from_list:
                arm = next_entry(secret, self._loads, state, data.factors)
                uniform = math.nan if arm is None else uniform_for(arm, decision.probabilities)
            own = policy_uniforms(secret, decision.policy_uniforms, state.allocated + 1)
            if decision.uniform != uniform or decision.policy_uniforms != own:
                self._fail("draws", event, "its random number does not follow from the secret")

    def _check_preconditions(self, event: Event, data: Allocated | Stopped) -> None:
        protocol = self._version.protocol
        state = self.fold.state
        self._check_time(event, data.decision.time)
        if state.allocated >= protocol.size or state.has_its_events:
            self._fail("derivation", event, "the trial was already full")
        # Release 0.1.0 had no such key, and allowed them always.
        allows_exclusions = self._version.as_stored.get("exclusions", True)
        if isinstance(data, Allocated) and data.unavailable and not allows_exclusions:
            self._fail("derivation", event, "the protocol allows no exclusions")
        if state.is_look_due(protocol):
            self._fail("derivation", event, "a look was due first")
        if tuple(data.decision.probabilities) != protocol.arms:
            self._fail("derivation", event, "its arms are not the protocol's")

    def _check_site_work(self, event: Event, data: Allocated) -> None:
        protocol = self._version.protocol
        state = self.fold.state
        if shut := state.why_shut(data.factors):
            self._fail("derivation", event, f"it should have been refused. {shut.rstrip('.')}")
        checks = protocol.checks
        if checks and not (
            checks.fits(data.participant) and (data.answers or {}) == checks.required
        ):
            self._fail("derivation", event, "it does not pass the protocol's checks")
        if self.decider and self.decider.design.policy.follows_list != bool(data.from_list):
            self._fail("derivation", event, "it wrongly follows a list, or wrongly does not")
        if bool(protocol.packs) != bool(data.pack_draw and data.pack):
            self._fail("derivation", event, "it wrongly gives a pack, or wrongly does not")
        elif data.pack_draw:
            if not has_every_arm(self.fold.packs, state, data.factors, data.pack_draw["day"]):
                self._fail("derivation", event, "its site lacked the packs of some arm")
            self._check_pack(event, data, data.factors, data.arm)

    def _check_pack(
        self, event: Event, data: Allocated | PackGiven, factors: dict[str, str], arm: str
    ) -> None:
        assert data.pack_draw is not None
        site = self._version.protocol.site_in(factors)
        day = data.pack_draw["day"]
        uniform = data.pack_draw["uniform"]
        moments = event.time, event.time - LONGEST_DECISION
        is_timely = day in (needed_until(self.fold.state, site, each) for each in moments)
        expected = draw_pack(self.fold.packs, site, arm, day, uniform)
        if not is_timely or expected != {"pack": data.pack, "pack_draw": data.pack_draw}:
            self._fail("derivation", event, "its pack is not the one that the site's stock gives")
        if self._secret and uniform != pack_uniform(self._secret, event.sequence):
            self._fail("draws", event, "its pack's random number does not follow from the secret")

    def _check_derivation(self, event: Event, data: Allocated | Stopped) -> None:
        decision = data.decision
        state = self.fold.state
        expected = self._provenance
        if self.decider:
            stops = isinstance(data, Stopped)
            barred = (
                set() if isinstance(data, Stopped) else state.barred(data.factors, data.unavailable)
            )
            purposes = self.decider.design.prepared.uniforms
            uniforms = [decision.policy_uniforms[purpose] for purpose in purposes]
            sets_aside = self.decider.sets_aside(state, barred)
            if sets_aside:
                signal, grounds = ALLOCATE, self.decider.draw_aside(state, data.factors, barred)
            else:
                signal, grounds = self.decider.decide(
                    state, data.factors, uniforms, barred, decision.time
                )
            if isinstance(data, Allocated) and bool(data.set_aside) != sets_aside:
                self._fail("derivation", event, "it is wrongly set aside, or wrongly not")
            if signal != (STOP if stops else ALLOCATE):
                self._fail("derivation", event, f"the policy would not have {event.kind} here")
                return
            expected = expected | vars(grounds)
        else:
            if self._why_no_decider not in self.why_not_derived:
                self.why_not_derived.append(self._why_no_decider)
            if decision.update_every == 1 and not (state.set_aside or decision.time):
                expected = expected | {"counts": state.known_about(data.factors)}
        for key, value in expected.items():
            recorded = getattr(decision, key)
            tolerance = SCORE_TOLERANCE if key == "scores" else PROBABILITY_TOLERANCE
            if recorded != value and not _agree(recorded, value, tolerance):
                problem = f"it records {key} of {recorded!r}, but they should be {value!r}"
                self._fail("derivation", event, problem)
                return

    def _fail(self, check: str, event: Event, problem: str) -> None:
        subject = quoted(str(event.data.get("participant", event.kind)))
        self._report(check, f"Event {event.sequence} ({subject})", problem)


def _agree(recorded: Any, derived: Any, tolerance: float) -> bool:
    if recorded == derived:
        return True
    if isinstance(derived, dict) and isinstance(recorded, dict):
        return recorded.keys() == derived.keys() and all(
            _agree(recorded[key], derived[key], tolerance) for key in derived
        )
    both_real = isinstance(derived, float) and isinstance(recorded, float)
    return both_real and math.isclose(recorded, derived, rel_tol=tolerance, abs_tol=tolerance)
