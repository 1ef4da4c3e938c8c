"""What a trial's first event fixes: its protocol, its policy's revision, and its secret."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from trialalloc.errors import PolicyError
from trialalloc.ledger.events import canonical, digest
from trialalloc.protocol import Protocol
from trialalloc.text import quoted

if TYPE_CHECKING:
    from trialalloc.decision.design import Design


@dataclass(frozen=True)
class Charter:
    protocol: Protocol
    protocol_hash: str
    policy_revision: int
    rules_revision: int
    commitment: str

    @classmethod
    def of(cls, created: dict[str, Any]) -> Self:
        return cls(
            Protocol(**created["protocol"]),
            digest(canonical(created["protocol"])),
            created["policy_revision"],
            created["rules_revision"],
            created["commitment"],
        )

    @property
    def provenance(self) -> dict[str, Any]:
        """What every decision records about the rules that made it."""
        return {
            "protocol": self.protocol_hash,
            "policy": self.protocol.policy.name,
            "policy_revision": self.policy_revision,
            "rules_revision": self.rules_revision,
        }

    def design(self) -> "Design":
        """The design, provided that what is installed decides as it did when the trial began."""
        # Imported here so that recording an outcome, or reading the log, loads no compiler.
        from trialalloc.decision.design import Design
        from trialalloc.decision.registry import installed_policies
        from trialalloc.decision.step import RULES_REVISION

        policy = installed_policies()[self.protocol.policy.name]
        for what, needed, installed in (
            (f"the policy {quoted(policy.name)}", self.policy_revision, policy.revision),
            ("trialalloc's own rules", self.rules_revision, RULES_REVISION),
        ):
            if needed != installed:
                raise PolicyError(
                    f"The trial began with revision {needed!r} of {what}, but revision "
                    f"{installed} is installed. Install the release that the trial began with."
                )
        return Design(self.protocol, policy)
