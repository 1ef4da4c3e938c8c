"""Give the arm with the highest finite-horizon index."""

from trialalloc import InvalidInputError
from trialalloc.policy import (
    BRACKET_CACHE_SIZE,
    Policy,
    Prepared,
    Register,
    Settings,
    hookimpl,
    index_table,
    share_highest_index,
)
from trialalloc.protocol import Guardrails, Protocol

MAX_SIZE = 100_000  # beyond which rounding error could blur a tie


def prepare(settings: Settings, protocol: Protocol) -> Prepared:
    if protocol.size > MAX_SIZE:
        raise InvalidInputError(f"whittle takes trials of up to {MAX_SIZE:,}.")
    table = index_table(protocol.priors, protocol.size, 1.0, finite_horizon=True)
    return Prepared(table, scratch=BRACKET_CACHE_SIZE)


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="whittle",
            summary="Give the arm with the highest Whittle index: its expected success rate, "
            "plus a bonus for what trying it could teach in time for those still to come.",
            revision=1,
            prepare=prepare,
            decide_many=share_highest_index,
            score="Whittle index",
            counts_only=True,
            reads_number=False,
            guardrails=set(Guardrails.model_fields)
            - {"adapt_within"},  # a stratum has no known size
        )
    )
