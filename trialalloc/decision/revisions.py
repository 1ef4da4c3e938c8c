"""The revisions of the core's own rules: guardrails, the draw, and looks.

A change that could alter a decision or a look adds a revision here, and branches on
`Design.rules_revision`. No revision is ever removed, since stored trials were decided under it.
"""

from collections.abc import Callable

from trialalloc.protocol import Protocol


def _fault_of_first(protocol: Protocol) -> str | None:
    if protocol.stopping and protocol.guardrails.adapt_within:
        return (
            "its looks pool strata that adapt separately, so a difference between the strata can "
            "pass for one between the arms"
        )
    return None


# For each revision, how its advice is known to be wrong for a protocol, if it is.
RULES_REVISIONS: dict[int, Callable[[Protocol], str | None]] = {1: _fault_of_first}


def latest_rules() -> int:
    return max(RULES_REVISIONS)
