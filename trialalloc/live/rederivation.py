"""Goes through a trial's events again, checking each draw and deriving each decision afresh."""

import math
from collections.abc import Callable
from typing import Any

from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import Event
from trialalloc.ledger.secret import Secret
from trialalloc.live.allocator import arm_of, deciding_uniform, policy_uniforms
from trialalloc.live.charter import Charter
from trialalloc.live.decider import Decider
from trialalloc.live.interim import findings
from trialalloc.live.state import ALLOCATED, CORRECTED, DECIDED, LOOKED, STOPPED, Participant, State
from trialalloc.policy import ALLOCATE, STOP
from trialalloc.text import fold, quoted

# Another CPU, or another state of a cache, may round differently.
PROBABILITY_TOLERANCE = 1e-9
SCORE_TOLERANCE = 1e-5

Report = Callable[[str, str], None]  # the name of a check, and a problem that it found


class Rederivation:
    def __init__(self, created: Event, secret: Secret | None, report: Report) -> None:
        self.state = State()
        self.state.apply(created, None)
        self.participants: dict[str, Participant] = {}
        self.decisions = 0
        self.memory_is_stored = False
        self._charter, self._secret, self._report = Charter.of(created.data), secret, report
        self._unseen: dict[str, Participant] = {}  # changes that policy memory has yet to take in
        self.decider: Decider | None = None
        self.why_not_derived = ""
        try:
            self.decider = Decider(self._charter.design())
        except PolicyError as error:
            self.why_not_derived = str(error)
        except InvalidInputError as error:
            report("derivation", f"Event 1 has a protocol that its policy refuses: {error}")
        if min(self._charter.policy_revision, self._charter.rules_revision) < 1:
            report("derivation", "Event 1 names a revision that cannot exist.")
        if secret is None or secret.commitment != self._charter.commitment:
            report("draws", "The secret is missing, or is not the one that event 1 committed to.")
            self._secret = None

    def add(self, event: Event) -> None:
        is_decision = event.kind in (ALLOCATED, STOPPED)
        if is_decision:
            self.decisions += 1
            self._check_draw(event)
            self._catch_up()
            self._check_derivation(event)
        elif event.kind in (LOOKED, DECIDED):
            self._check_look(event)
        subject = self.participants.get(fold(event.data.get("participant", "")))
        if changed := self.state.apply(event, subject):
            self.participants[changed.key] = self._unseen[changed.key] = changed
        if event.kind == CORRECTED:
            self.memory_is_stored = False
        elif is_decision:
            self._catch_up()

    def _catch_up(self) -> None:
        if self.decider and self.decider.has_memory:
            if not self.memory_is_stored:
                self.decider.restore(None)
                self._unseen.update(self.participants)
            self.decider.catch_up(self._unseen.values())
            self.memory_is_stored = True
        self._unseen.clear()

    def _check_look(self, event: Event) -> None:
        protocol = self._charter.protocol
        if event.kind == DECIDED:
            expected = {"accepted": event.data["accepted"], **(self.state.advice or {})}
        else:
            expected = findings(protocol, self.state) if self.state.is_look_due(protocol) else {}
        if not _agree(event.data, expected, PROBABILITY_TOLERANCE):
            self._fail("derivation", event, "it does not follow from the stopping rules")

    def _check_draw(self, event: Event) -> None:
        data, decision = event.data, event.data["decision"]
        if arm_of(decision) != data["arm"]:
            self._fail("draws", event, "the arm is not the one that its random number selects")
        if secret := self._secret:
            number, extras = self.state.allocated + 1, decision["policy_uniforms"]
            genuine = deciding_uniform(secret, event.kind, number)
            if decision["uniform"] != genuine or extras != policy_uniforms(secret, extras, number):
                self._fail("draws", event, "its random number does not follow from the secret")

    def _check_derivation(self, event: Event) -> None:
        decision, protocol = event.data["decision"], self._charter.protocol
        expected = self._charter.provenance
        if decision["update_every"] == 1:
            expected["counts"] = self.state.known_about(event.data["factors"])
        if self.state.allocated >= protocol.size:
            self._fail("derivation", event, "the trial was already full")
        if self.state.is_look_due(protocol):
            self._fail("derivation", event, "a look was due first")
        if list(decision["probabilities"]) != list(protocol.arms):
            self._fail("derivation", event, "its arms are not the protocol's")
        if self.decider:
            purposes = self.decider.design.prepared.uniforms
            uniforms = [decision["policy_uniforms"][purpose] for purpose in purposes]
            verdict, grounds = self.decider.decide(self.state, event.data["factors"], uniforms)
            if verdict != (STOP if event.kind == STOPPED else ALLOCATE):
                self._fail("derivation", event, f"the policy would not have {event.kind} here")
                return
            expected |= grounds
        for key, value in expected.items():
            tolerance = SCORE_TOLERANCE if key == "scores" else PROBABILITY_TOLERANCE
            if not _agree(decision[key], value, tolerance):
                problem = f"it records {key} of {decision[key]!r}, but they should be {value!r}"
                self._fail("derivation", event, problem)
                return

    def _fail(self, check: str, event: Event, problem: str) -> None:
        subject = quoted(str(event.data.get("participant", event.kind)))
        self._report(check, f"Event {event.sequence} ({subject}): {problem}.")


def _agree(recorded: Any, derived: Any, tolerance: float) -> bool:
    if recorded == derived:
        return True
    if isinstance(derived, dict) and isinstance(recorded, dict):
        return recorded.keys() == derived.keys() and all(
            _agree(recorded[key], derived[key], tolerance) for key in derived
        )
    both_real = isinstance(derived, float) and isinstance(recorded, float)
    return both_real and math.isclose(recorded, derived, rel_tol=tolerance, abs_tol=tolerance)
