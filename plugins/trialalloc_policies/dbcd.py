"""Hu and Zhang's doubly adaptive biased coin."""

from typing import Any, Literal, NamedTuple

from pydantic import Field

from trialalloc import InvalidInputError
from trialalloc.policy import (
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    View,
    hookimpl,
    in_proportion,
    kernel,
)
from trialalloc.protocol import Protocol
from trialalloc_policies.targets import default_target, fill_targets, target_code


class Constants(NamedTuple):
    target: int
    sd: float  # 0 if it is not known
    gamma: float


class CoinSettings(Settings):
    target: Literal["rsihr", "neyman", "urn", "probit"] | None = Field(
        None,
        description='Binary: "rsihr" (the default), "neyman" or "urn". Normal: "probit" (the '
        'default) or "neyman".',
        examples=["neyman"],
    )
    gamma: float = Field(2.0, ge=0, le=20, description="How hard to steer towards the target.")

    def defaults_for(self, protocol: Protocol) -> dict[str, Any]:
        return {"target": default_target(protocol)}


def prepare(settings: Any, protocol: Protocol) -> Prepared:
    if protocol.guardrails.update_every > 1 and protocol.guardrails.burn_in < len(protocol.arms):
        raise InvalidInputError("In batches, dbcd needs a burn_in that reaches every arm.")
    code = target_code(settings.target, protocol)
    return Prepared(Constants(code, protocol.outcome.sd or 0.0, settings.gamma))


@kernel
def decide(view: View, advice: Advice) -> int:
    arms = view.arms
    targets = advice.scores
    gamma = view.constants.gamma
    allocated = fill_targets(view, view.constants.target, view.constants.sd, targets)
    for k in range(len(arms)):
        if gamma and arms[k].available and arms[k].allocated == 0:
            for each in range(len(arms)):
                advice.probabilities[each] = arms[each].allocated == 0
            break
        lag = targets[k] * allocated / max(arms[k].allocated, 1)
        advice.probabilities[k] = targets[k] * (lag * lag if gamma == 2 else lag**gamma)
    return in_proportion(view, advice, advice.probabilities)


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="dbcd",
            summary="Estimate the share that each arm should have, and favour the arms that "
            "are short of it.",
            revision=1,
            reads_prior=False,
            settings=CoinSettings,
            prepare=prepare,
            decide=decide,
            score="target share",
            deterministic=False,
            balances=True,
            keeps_every_arm=True,
            counts_only=True,
            reads_number=False,
            outcomes=("binary", "normal"),
        )
    )
