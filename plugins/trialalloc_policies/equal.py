"""Simple randomisation: the baseline for every other policy."""

from trialalloc import InvalidInputError
from trialalloc.policy import (
    Advice,
    Policy,
    Prepared,
    Register,
    View,
    hookimpl,
    in_proportion,
    kernel,
)
from trialalloc.protocol import Protocol
from trialalloc_policies.ratio import RatioSettings


def prepare(settings: RatioSettings, protocol: Protocol) -> Prepared:
    ratio = settings.lowest_terms(protocol)
    if protocol.guardrails.min_probability and max(ratio) > 1:
        raise InvalidInputError("min_probability would distort an uneven ratio. Set it to 0.")
    return Prepared(ratio)


@kernel
def decide(view: View, advice: Advice) -> int:
    return in_proportion(view, advice, view.constants)


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="equal",
            summary="Draw each arm afresh in a fixed ratio, whatever the outcomes.",
            revision=1,
            settings=RatioSettings,
            prepare=prepare,
            decide=decide,
            deterministic=False,
            counts_only=True,
        )
    )
