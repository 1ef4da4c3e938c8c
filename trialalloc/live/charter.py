"""What the first event or an amendment fixes: the protocol, and the revisions that apply it."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

from trialalloc.errors import PolicyError
from trialalloc.ledger.events import Event, canonical, digest
from trialalloc.protocol import Protocol
from trialalloc.text import quoted

if TYPE_CHECKING:  # and elsewhere only within functions, so that reading a trial loads no compiler
    from trialalloc.decision.design import Design


@dataclass(frozen=True)
class Charter:
    sequence: int
    receipt: str
    protocol: Protocol
    data: dict[str, Any]

    @classmethod
    def of(cls, event: Event) -> Self:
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
        """The design, provided that what is installed decides as the record says that it must."""
        from trialalloc.decision.design import Design
        from trialalloc.decision.registry import installed_policy
        from trialalloc.decision.step import RULES_REVISION

        policy = installed_policy(self.protocol.policy.name)
        for what, needed, installed in (
            (f"the policy {quoted(policy.name)}", self.data["policy_revision"], policy.revision),
            ("trialalloc's own rules", self.data["rules_revision"], RULES_REVISION),
        ):
            if needed != installed:
                raise PolicyError(
                    f"Event {self.sequence} specifies revision {needed!r} of {what}, but revision "
                    f"{installed} is installed. Install that release again, or accept the new one "
                    "with: trialalloc amend"
                )
        return Design(self.protocol, policy)


def terms_of(protocol: Protocol) -> dict[str, Any]:
    """The data for a charter. The design is compiled now, so that a fault shows before anyone is
    waiting for an arm."""
    from trialalloc.decision.design import Design
    from trialalloc.decision.looks import looks_of, take_look
    from trialalloc.decision.step import RULES_REVISION
    from trialalloc.live.decider import Decider

    design = Design(protocol)
    design.check_fit_for_live_use()
    Decider(design)
    if design.protocol.stopping:
        take_look(looks_of(design.protocol))
    return {
        "protocol": design.protocol.to_dict(),
        "policy_revision": design.policy.revision,
        "rules_revision": RULES_REVISION,
        "software": f"trialalloc {version('trialalloc')}",
    }
