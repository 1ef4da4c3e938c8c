"""Give the arm with the highest finite-horizon index."""

from trialalloc import InvalidInputError
from trialalloc.policy import (
    BRACKET_CACHE_SIZE,
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    View,
    favour_highest_index,
    hookimpl,
    kernel,
    pack_priors,
)
from trialalloc.protocol import Guardrails, Protocol

MAX_SIZE = 100_000  # beyond which rounding error could blur a tie


def prepare(settings: Settings, protocol: Protocol) -> Prepared:
    if protocol.size > MAX_SIZE:
        raise InvalidInputError(f"whittle takes trials of up to {MAX_SIZE:,}.")
    return Prepared([*pack_priors(protocol.priors), protocol.size], scratch=BRACKET_CACHE_SIZE)


@kernel
def decide(view: View, advice: Advice) -> int:
    left = view.constants[-1]
    for arm in view.arms:
        left -= arm.allocated
    return favour_highest_index(view, advice, 1.0, left)


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="whittle",
            summary="Give the arm with the highest Whittle index: its expected success rate, "
            "plus a bonus for what trying it could teach in time for those still to come.",
            revision=1,
            prepare=prepare,
            decide=decide,
            score="Whittle index",
            counts_only=True,
            guardrails=set(Guardrails.model_fields)
            - {"adapt_within"},  # a stratum has no known size
        )
    )
