"""Goes through a trial's events again, checking each draw and deriving each decision afresh."""

import math
from collections.abc import Callable
from typing import Any

from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret, number_in
from trialalloc.live import kinds
from trialalloc.live.allocator import arm_of
from trialalloc.live.charter import Charter
from trialalloc.live.decider import Decider
from trialalloc.live.draws import code_for, deciding_uniform, policy_uniforms
from trialalloc.live.interim import findings
from trialalloc.live.participant import Participant
from trialalloc.live.retelling import FactLog
from trialalloc.live.state import Fold
from trialalloc.live.store import Memory
from trialalloc.policy import ALLOCATE, STOP
from trialalloc.text import quoted

# Another CPU, or another state of a cache, may round differently.
PROBABILITY_TOLERANCE = 1e-9
SCORE_TOLERANCE = 1e-5

Report = Callable[[str, str, str], None]  # a check, a place, and a problem that could unblind


class Rederivation:
    def __init__(self, secret: Secret | None, report: Report) -> None:
        self.fold, self.decisions, self.memory_is_stored = Fold(), 0, False
        self.decider: Decider | None = None
        self.why_not_derived: list[str] = []
        self._secret, self._report, self._absence = secret, report, ""
        self._unseen: dict[str, Participant] = {}  # changes that policy memory has yet to take in
        self._facts: FactLog | None = None  # kept from the first correction on

    def add(self, event: Event) -> None:
        is_decision = event.kind in kinds.DECISIONS
        if is_decision:
            self.decisions += 1
            self._check_draw(event)
            self._catch_up()
            self._check_derivation(event)
        elif event.kind in (kinds.LOOKED, kinds.DECIDED):
            self._check_look(event)
        elif event.kind in kinds.CHARTERS:
            self._adopt(event)
        person, rewrites = self.fold.add(event)
        if person:
            self._unseen[person.key] = person
            if event.kind in kinds.ENROLMENTS or event.kind == kinds.ENTRY_CORRECTED:
                self._check_code(event, person)
        if rewrites:
            self.memory_is_stored = False
        elif is_decision:
            self._catch_up()

    def remembers(self, memory: Memory) -> bool:
        """Whether a live trial would have stored this as its policy's memory."""
        if self.decider is None or not self.memory_is_stored:
            return False
        return self.decider.remembers(memory, PROBABILITY_TOLERANCE)

    def _adopt(self, event: Event) -> None:
        self._charter = Charter.of(event)
        self.decider = self._facts = None
        if min(event.data["policy_revision"], event.data["rules_revision"]) < 1:
            self._fail("derivation", event, "it names a revision that cannot exist")
        try:
            self.decider = Decider(self._charter.design())
        except PolicyError as error:
            self._absence = str(error)
        except InvalidInputError as error:
            self._fail("derivation", event, f"its policy refuses its protocol: {error}")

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

    def _check_look(self, event: Event) -> None:
        protocol, state = self._charter.protocol, self.fold.state
        if event.kind == kinds.DECIDED:
            expected = {"accepted": event.data["accepted"], **(state.advice or {})}
        else:
            expected = findings(protocol, state) if state.is_look_due(protocol) else {}
        # What is known of a revision's faults depends on the release, and decides nothing.
        recorded = {key: value for key, value in event.data.items() if key != "faults"}
        if not _agree(recorded, expected, PROBABILITY_TOLERANCE):
            self._fail("derivation", event, "it does not follow from the stopping rules")

    def _check_code(self, event: Event, person: Participant) -> None:
        if self._secret is None:
            return
        # Someone who is taken back after a restore keeps their code, and its number.
        is_own = event.kind in kinds.ENROLMENTS and not event.data.get("recovered")
        number = person.number if is_own else number_in(person.code) or 0
        if person.code != code_for(self._secret, self.fold.state, number, person._asdict()):
            self._fail("draws", event, "its code does not follow from the secret")
        drawn = event.data.get("policy_uniforms", {})
        if drawn != policy_uniforms(self._secret, drawn, number):
            self._fail("draws", event, "its random number does not follow from the secret")

    def _check_draw(self, event: Event) -> None:
        data, decision = event.data, event.data["decision"]
        if arm_of(decision) != data["arm"]:
            self._fail("draws", event, "the arm is not the one that its random number selects")
        if secret := self._secret:
            number, extras = self.fold.state.allocated + 1, decision["policy_uniforms"]
            genuine = deciding_uniform(secret, self.fold.state, event.kind)
            if decision["uniform"] != genuine or extras != policy_uniforms(secret, extras, number):
                self._fail("draws", event, "its random number does not follow from the secret")

    def _check_derivation(self, event: Event) -> None:
        decision, factors = event.data["decision"], event.data["factors"]
        protocol, state, expected = (
            self._charter.protocol,
            self.fold.state,
            self._charter.provenance,
        )
        if state.allocated >= protocol.size:
            self._fail("derivation", event, "the trial was already full")
        # Release 0.1.0 had no such key, and allowed them always.
        if event.data.get("unavailable") and not self._charter.data["protocol"].get(
            "exclusions", True
        ):
            self._fail("derivation", event, "the protocol allows no exclusions")
        if state.is_look_due(protocol):
            self._fail("derivation", event, "a look was due first")
        if tuple(decision["probabilities"]) != protocol.arms:
            self._fail("derivation", event, "its arms are not the protocol's")
        if self.decider:
            stops, purposes = event.kind == kinds.STOPPED, self.decider.design.prepared.uniforms
            barred = () if stops else state.barred(event.data)
            uniforms = [decision["policy_uniforms"][purpose] for purpose in purposes]
            verdict, grounds = self.decider.decide(state, factors, uniforms, barred)
            if verdict != (STOP if stops else ALLOCATE):
                self._fail("derivation", event, f"the policy would not have {event.kind} here")
                return
            expected = expected | grounds
        else:
            self.why_not_derived += [self._absence] * (self._absence not in self.why_not_derived)
            if decision["update_every"] == 1:
                expected = expected | {"counts": state.known_about(factors)}
        for key, value in expected.items():
            tolerance = SCORE_TOLERANCE if key == "scores" else PROBABILITY_TOLERANCE
            if decision[key] != value and not _agree(decision[key], value, tolerance):
                problem = f"it records {key} of {decision[key]!r}, but they should be {value!r}"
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
