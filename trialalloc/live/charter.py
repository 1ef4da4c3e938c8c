"""What the first event or an amendment fixes: the protocol, and the revisions that apply it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

from trialalloc.decision.revisions import RULES_REVISIONS, latest_rules
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.ledger.events import Event, canonical, digest
from trialalloc.live import kinds
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import installed_outcome_type
from trialalloc.text import fold, quoted

if TYPE_CHECKING:  # and elsewhere only within functions, so that reading a trial loads no compiler
    from trialalloc.decision.design import Design
    from trialalloc.policy import Policy


@dataclass(frozen=True)
class Charter:
    sequence: int
    receipt: str
    protocol: Protocol
    data: dict[str, Any]

    @classmethod
    def of(cls, event: Event) -> Self:
        try:
            installed_outcome_type(event.data["protocol"]["outcome"]["type"])
        except InvalidInputError as error:  # It is the installation that is at fault.
            raise PolicyError(str(error)) from None
        return cls(event.sequence, event.receipt, Protocol(**event.data["protocol"]), event.data)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """What every decision records about the rules that made it."""
        return {
            "charter": self.sequence,
            "protocol": digest(canonical(self.data["protocol"])),
            "policy": self.protocol.policy.name,
            "policy_revision": self.data["policy_revision"],
            "rules_revision": self.data["rules_revision"],
        }

    def design(self) -> "Design":
        """Return the design, under the revisions that this charter names."""
        from trialalloc.decision.design import Design

        policy = self._policy()
        if self.data["rules_revision"] not in RULES_REVISIONS:
            raise PolicyError(
                f"Event {self.sequence} specifies revision {self.data['rules_revision']!r} of "
                "trialalloc's own rules, which is newer than this release. Upgrade trialalloc."
            )
        return Design(self.protocol, policy, self.data["rules_revision"])

    @classmethod
    def latest_in(cls, events: list[Event]) -> Self:
        return cls.of(next(event for event in reversed(events) if event.kind in kinds.CHARTERS))

    @cached_property
    def known_faults(self) -> list[str]:
        """A sentence on each way in which these revisions are known to be wrong for the trial."""
        faults = []
        with suppress(Exception):  # Without a working plugin, nothing is known of it.
            faults += self._policy_faults()
        revision = self.data["rules_revision"]
        if revision in RULES_REVISIONS and (fault := RULES_REVISIONS[revision](self.protocol)):
            faults.append(_in_words("trialalloc's own rules", revision, latest_rules(), fault))
        return faults

    def _policy_faults(self) -> list[str]:
        from trialalloc.decision.registry import installed_revisions

        revisions = installed_revisions(self.protocol.policy.name)
        policy = revisions[self.data["policy_revision"]]
        if policy.known_fault and (fault := policy.known_fault(self.protocol)):
            what = f"the policy {quoted(policy.name)}"
            return [_in_words(what, policy.revision, max(revisions), fault)]
        return []

    def _policy(self) -> "Policy":
        from trialalloc.decision.registry import installed_revisions

        name, needed = self.protocol.policy.name, self.data["policy_revision"]
        revisions = installed_revisions(name)
        if needed not in revisions:
            raise PolicyError(
                f"Event {self.sequence} specifies revision {needed!r} of the policy "
                f"{quoted(name)}, but only revision {' and '.join(map(str, revisions))} is "
                "installed. Install a release that has it, or accept the latest with: "
                "trialalloc amend"
            )
        return revisions[needed]


def _in_words(what: str, revision: int, latest: int, fault: str) -> str:
    remedy = "No later revision is installed."
    if latest > revision:
        remedy = f"An amendment with no new protocol moves the trial on to revision {latest}."
    return f"Revision {revision} of {what} is wrong for this trial: {fault.rstrip('.')}. {remedy}"


def terms_of(protocol: Protocol, kept_from: Charter | None = None) -> dict[str, Any]:
    """Return the data for a charter, at the latest revisions or else at those of `kept_from`.

    The design is compiled now, so that a fault shows before anyone is waiting for an arm.
    """
    from trialalloc.decision.design import Design
    from trialalloc.decision.registry import installed_revisions
    from trialalloc.live.decider import Decider

    revisions = installed_revisions(protocol.policy.name)
    policy, rules = revisions[max(revisions)], latest_rules()
    if kept_from:
        rules = min(rules, kept_from.data["rules_revision"])
        if fold(kept_from.protocol.policy.name) == fold(policy.name):
            policy = revisions.get(kept_from.data["policy_revision"], policy)
    design = Design(protocol, policy, rules)
    design.check_fit_for_live_use()
    Decider(design).step.compile()
    if design.protocol.stopping:
        design.try_a_look(runs=1)
    return {
        "protocol": design.protocol.to_dict(),
        "policy_revision": policy.revision,
        "rules_revision": rules,
        "software": f"trialalloc {version('trialalloc')}",
    }
