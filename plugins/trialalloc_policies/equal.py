"""Simple randomisation: the baseline for every other policy."""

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
    return Prepared(settings.lowest_terms(protocol), ignores_outcomes=True)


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
            outcomes=("binary", "normal"),
            guardrails=("burn_in", "min_probability"),
        )
    )
